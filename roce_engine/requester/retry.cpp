// What a requester does on a NAK, an implied NAK, an RNR NAK or a timeout. The QP's recovery
// decides, and this file counts, keeps the timer and goes back.
#include "roce_engine/requester/requester.hpp"

namespace uroce {
namespace {

namespace syndrome = wire::syndrome;
using Remedy = GoBackN::Remedy;

constexpr Time ack_timeout_unit{4096};

// Codes 1 and 2 are 10 and 20 microseconds. From there the delay doubles every second code, and
// code 0 is the longest.
Time rnr_delay(std::uint8_t code) {
    const unsigned step = code == 0 ? 32 : code;
    const unsigned tens = step == 1 ? 1 : (2 + step % 2) << (step / 2 - 1);
    return std::chrono::microseconds(10) * tens;
}

bool waits_for_long_packet(RoceQp& qp) {
    const Started& request = qp.requester.started_at(qp.sends.head());
    const std::uint64_t done =
        std::uint64_t{qp.requester.unacknowledged.since(request.first())} * qp.mtu();
    return qp.mtu() > wire::min_path_mtu && request.length > done + wire::min_path_mtu;
}

void go_back(RoceQp& qp) {
    qp.requester.next = qp.requester.unacknowledged;
    qp.requester.sending = qp.sends.head();
    // The timer starts again when a packet really leaves, so a blocked port costs no retries.
    qp.requester.timer.stop();
}

}  // namespace

[[gnu::noinline]] void Requester::handle_nak(RoceQp& qp, std::uint8_t nak) {
    if ((nak & syndrome::kind_mask) == syndrome::kind_rnr) {
        return handle_rnr_nak(qp, nak & syndrome::value_mask);
    }
    const std::uint32_t head = qp.sends.head();
    switch (nak & (syndrome::kind_mask | syndrome::value_mask)) {
        case syndrome::sequence_error:
            return apply(qp, qp.recovery.handle_nak(config_, qp.mtu()), counters_.packet_seq_err,
                         qp.counters.packet_seq_err);
        case syndrome::invalid_request:
            return fail(qp, head, Status::remote_invalid_request);
        case syndrome::access_error:
            return fail(qp, head, Status::remote_access_error);
        case syndrome::operation_error:
            return fail(qp, head, Status::remote_operation_error);
        default:
            return fail(qp, head, Status::bad_response);
    }
}

[[gnu::noinline]] void Requester::handle_implied_nak(RoceQp& qp) {
    const bool in_flight = qp.requester.next != qp.requester.unacknowledged;
    apply(qp, qp.recovery.handle_implied_nak(config_, qp.mtu(), in_flight),
          counters_.implied_nak_seq_err, qp.counters.implied_nak_seq_err);
}

void Requester::handle_rnr_nak(RoceQp& qp, std::uint8_t delay_code) {
    const Remedy remedy = qp.recovery.handle_rnr_nak(qp.attributes);
    if (remedy == Remedy::none) return;
    ++counters_.rnr_nak_retry_err;
    ++qp.counters.rnr_nak_retry_err;
    if (remedy == Remedy::give_up) return fail(qp, qp.sends.head(), Status::rnr_retries_exceeded);
    if (qp.requester.is_selective()) {
        qp.selective->outflow.requests.send_again(qp.requester.unacknowledged, 1);
    } else {
        go_back(qp);
    }
    timers_.start(qp.requester.timer, verbs_.now + rnr_delay(delay_code));
}

void Requester::handle_timeouts() {
    while (Timer* timer = timers_.pop_expired(verbs_.now))
        handle_timeout(static_cast<QpTimer*>(timer)->qp);
}

void Requester::handle_timeout(RoceQp& qp) {
    switch (qp.recovery.handle_expiry()) {
        case GoBackN::Expiry::receiver_ready:
            return scheduler_.schedule(qp.requester.turn);
        case GoBackN::Expiry::early_retry:
            if (was_paused_lately(qp)) return start_ack_timer(qp);
            return apply(qp, Remedy::go_back, counters_.roce_adp_retrans,
                         qp.counters.roce_adp_retrans);
        case GoBackN::Expiry::ack_overdue:
            if (waits_for_pauses(qp)) return;
            router_.doubt(qp.attributes.path, verbs_.now);
            if (qp.requester.is_selective()) return handle_selective_timeout(qp);
            return apply(qp, qp.recovery.handle_ack_timeout(config_.window_at(qp.mtu())),
                         counters_.local_ack_timeout_err, qp.counters.local_ack_timeout_err);
    }
}

// Reports say what must be sent again, so the timeout only asks for one, and counts the retry.
void Requester::handle_selective_timeout(RoceQp& qp) {
    ++counters_.local_ack_timeout_err;
    ++qp.counters.local_ack_timeout_err;
    if (!qp.recovery.spend_retry()) return give_up(qp);
    if (qp.recovery.retries_left() == 0 && waits_for_long_packet(qp))
        qp.requester.probe = RequesterState::Probe::sent;
    selective_.ask_soon(qp);
    scheduler_.schedule(qp.requester.turn);
}

void Requester::apply(RoceQp& qp, Remedy remedy, std::uint64_t& link_counter,
                      std::uint64_t& qp_counter) {
    if (remedy == Remedy::none) return;
    ++link_counter;
    ++qp_counter;
    if (remedy == Remedy::give_up) return give_up(qp);
    if (qp.recovery.retries_left() == 0 && waits_for_long_packet(qp))
        qp.requester.probe = RequesterState::Probe::due;
    go_back(qp);
    scheduler_.schedule(qp.requester.turn);
}

void Requester::give_up(RoceQp& qp) {
    if (qp.requester.probe == RequesterState::Probe::answered) {
        ++counters_.req_long_packets_lost;
        verbs_.note_failure(qp, abi::QpFailure::long_packets_lost);
    }
    fail(qp, qp.sends.head(), Status::retries_exceeded);
}

void Requester::start_ack_timer(RoceQp& qp) {
    if (qp.attributes.timeout == 0) return qp.requester.timer.stop();
    timers_.start(qp.requester.timer, verbs_.now + qp.recovery.begin_ack_wait(ack_timeout(qp)));
}

// Programs choose their timeouts for short paths, and a selective repair may take four round trips.
Time Requester::ack_timeout(const RoceQp& qp) const {
    const Time for_repair = qp.requester.is_selective()
                                ? 4 * qp.selective->outflow.window.round_trip().smoothed()
                                : Time{};
    return std::max(ack_timeout_unit * (std::int64_t{1} << qp.attributes.timeout),
                    config_.min_ack_timeout) +
           for_repair;
}

bool Requester::was_paused_lately(const RoceQp& qp) const {
    const Time end = congestion_.end_of_pauses(qp.route.priority);
    return end != Time{} && end + ack_timeout(qp) > verbs_.now;
}

// A pause holds our packets or the peer's answers, so the wait for an ACK counts from its end.
bool Requester::waits_for_pauses(RoceQp& qp) {
    if (!was_paused_lately(qp)) return false;
    const Time end = congestion_.end_of_pauses(qp.route.priority);
    if (end <= verbs_.now && !qp.recovery.count_gap_between_pauses()) return false;
    const Time timeout = ack_timeout(qp);
    timers_.start(
        qp.requester.timer,
        std::min(end + timeout, verbs_.now + timeout / GoBackN::pause_checks_per_timeout));
    return true;
}

}  // namespace uroce
