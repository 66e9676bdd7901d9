// Go-back-N: what a requester does on a NAK, an implied NAK, an RNR NAK or a timeout.
#include "roce_engine/transport/requester.hpp"

namespace uroce::requester {
namespace {

namespace syndrome = wire::syndrome;

constexpr std::uint8_t endless_rnr_retries = 7;
constexpr Time ack_timeout_unit{4096};
constexpr std::uint8_t looks_per_timeout = 16;
constexpr int early_retry_divisor = 16;

// Codes 1 and 2 are 10 and 20 microseconds. From there the delay doubles every second code, and
// code 0 is the longest.
Time rnr_delay(std::uint8_t code) {
    const unsigned step = code == 0 ? 32 : code;
    const unsigned tens = step == 1 ? 1 : (2 + step % 2) << (step / 2 - 1);
    return std::chrono::microseconds(10) * tens;
}

Time ack_timeout(const Core& core, const QueuePair& qp) {
    return std::max(ack_timeout_unit * (std::int64_t{1} << qp.attributes.timeout),
                    core.config.min_ack_timeout);
}

Time end_of_pauses(const Core& core, const QueuePair& qp) {
    if (!contains(core.config.congestion.lossless, qp.route.priority)) return {};
    return std::max(core.pauses.end_of_pause(qp.route.priority), core.backpressure.end_of_pause());
}

bool was_paused_lately(const Core& core, const QueuePair& qp) {
    const Time end = end_of_pauses(core, qp);
    return end != Time{} && end + ack_timeout(core, qp) > core.now;
}

// A pause holds our packets or the peer's answers, so the wait counts from its end. Under steady
// congestion there is always another, so the gaps between them are sampled, and add up.
bool waits_for_pauses(Core& core, QueuePair& qp) {
    if (!was_paused_lately(core, qp)) return false;
    const Time end = end_of_pauses(core, qp);
    const Time timeout = ack_timeout(core, qp);
    if (end <= core.now && qp.requester.unpaused_looks++ == looks_per_timeout) return false;
    core.timers.start(qp.timer, std::min(end + timeout, core.now + timeout / looks_per_timeout));
    return true;
}

void go_back(QueuePair& qp) {
    qp.requester.next = qp.requester.unacknowledged;
    qp.requester.sending = qp.sends.head();
    // It starts again when a packet really leaves, so a blocked port costs no retries.
    qp.timer.stop();
}

void retry(Core& core, QueuePair& qp) {
    if (qp.requester.retries_left == 0) {
        return fail(core, qp, qp.sends.head(), Status::retries_exceeded);
    }
    --qp.requester.retries_left;
    qp.requester.window.handle_loss(core.config.window_packets);
    go_back(qp);
    core.schedule(qp.requester_turn);
}

// One loss makes many packets complain, and only the first complaint is news.
void retry_once(Core& core, QueuePair& qp, std::uint64_t& link_counter, std::uint64_t& qp_counter) {
    if (qp.requester.waiting_for_rnr || std::exchange(qp.requester.recovering, true)) return;
    ++link_counter;
    ++qp_counter;
    // Losses that come close together mean congestion, which only the whole timeout relieves.
    qp.requester.may_retry_early |=
        core.config.early_retry && qp.requester.window.has_settled(core.config.window_packets);
    retry(core, qp);
}

// A responder NAKs a gap only once, so losing the NAK or the packet that it names would cost a
// whole ACK timeout. A silent peer may just be slow, so this guess is not charged to the retry
// count.
void retry_early(Core& core, QueuePair& qp) {
    if (was_paused_lately(core, qp)) return start_ack_timer(core, qp);
    ++core.counters.roce_adp_retrans;
    ++qp.setbacks.roce_adp_retrans;
    go_back(qp);
    core.schedule(qp.requester_turn);
}

void handle_rnr_nak(Core& core, QueuePair& qp, std::uint8_t delay_code) {
    RequesterState& state = qp.requester;
    if (state.waiting_for_rnr) return;
    ++core.counters.rnr_nak_retry_err;
    ++qp.setbacks.rnr_nak_retry_err;
    if (qp.attributes.rnr_retry != endless_rnr_retries) {
        if (state.rnr_retries_left == 0) {
            return fail(core, qp, qp.sends.head(), Status::rnr_retries_exceeded);
        }
        --state.rnr_retries_left;
    }
    // The peer is there, so earlier losses must not add up over a long wait for its receives.
    state.retries_left = qp.attributes.retry_count;
    state.recovering = false;
    state.waiting_for_rnr = true;
    go_back(qp);
    core.timers.start(qp.timer, core.now + rnr_delay(delay_code));
}

}  // namespace

void handle_nak(Core& core, QueuePair& qp, std::uint8_t nak) {
    if ((nak & syndrome::kind_mask) == syndrome::kind_rnr) {
        return handle_rnr_nak(core, qp, nak & syndrome::value_mask);
    }
    const std::uint32_t head = qp.sends.head();
    switch (nak & (syndrome::kind_mask | syndrome::value_mask)) {
        case syndrome::sequence_error:
            return retry_once(core, qp, core.counters.packet_seq_err, qp.setbacks.packet_seq_err);
        case syndrome::invalid_request:
            return fail(core, qp, head, Status::remote_invalid_request);
        case syndrome::access_error:
            return fail(core, qp, head, Status::remote_access_error);
        case syndrome::operation_error:
            return fail(core, qp, head, Status::remote_operation_error);
        default:
            return fail(core, qp, head, Status::bad_response);
    }
}

void handle_implied_nak(Core& core, QueuePair& qp) {
    RequesterState& state = qp.requester;
    // A request that has yet to be sent again was passed by the loss that is already known.
    if (!state.waiting_for_rnr && state.next == state.unacknowledged) state.recovering = true;
    retry_once(core, qp, core.counters.implied_nak_seq_err, qp.setbacks.implied_nak_seq_err);
}

void handle_timeout(Core& core, QueuePair& qp) {
    if (std::exchange(qp.requester.waiting_for_rnr, false)) return core.schedule(qp.requester_turn);
    if (std::exchange(qp.requester.may_retry_early, false)) return retry_early(core, qp);
    if (waits_for_pauses(core, qp)) return;
    ++core.counters.local_ack_timeout_err;
    ++qp.setbacks.local_ack_timeout_err;
    core.neighbours.doubt(qp.attributes.path.destination, core.now);
    qp.requester.recovering = false;  // nothing is in flight, so the next complaint is news
    retry(core, qp);
}

void start_ack_timer(Core& core, QueuePair& qp) {
    if (qp.attributes.timeout == 0) return qp.timer.stop();
    qp.requester.unpaused_looks = 0;
    Time wait = ack_timeout(core, qp);
    if (qp.requester.may_retry_early) wait /= early_retry_divisor;
    core.timers.start(qp.timer, core.now + wait);
}

}  // namespace uroce::requester
