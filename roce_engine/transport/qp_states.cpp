#include "roce_engine/transport/qp_states.hpp"

#include "roce_engine/transport/qp_errors.hpp"
#include "roce_engine/transport/requester.hpp"
#include "roce_engine/transport/responder.hpp"

namespace uroce {
namespace {

using abi::QpAttributes;
using abi::QpState;
namespace qp_mask = abi::qp_mask;

void copy_attributes(QpAttributes& to, const QpAttributes& from, std::uint32_t mask) {
    const auto copy = [&](std::uint32_t attribute, auto member) {
        if ((mask & attribute) != 0) to.*member = from.*member;
    };
    copy(qp_mask::access, &QpAttributes::access);
    copy(qp_mask::port, &QpAttributes::port);
    copy(qp_mask::qkey, &QpAttributes::qkey);
    copy(qp_mask::path, &QpAttributes::path);
    copy(qp_mask::path_mtu, &QpAttributes::path_mtu_bytes);
    copy(qp_mask::timeout, &QpAttributes::timeout);
    copy(qp_mask::retry_count, &QpAttributes::retry_count);
    copy(qp_mask::rnr_retry, &QpAttributes::rnr_retry);
    copy(qp_mask::initiator_depth, &QpAttributes::initiator_depth);
    copy(qp_mask::min_rnr_timer, &QpAttributes::min_rnr_timer);
    copy(qp_mask::responder_resources, &QpAttributes::responder_resources);
    copy(qp_mask::destination_qpn, &QpAttributes::destination_qpn);
    copy(qp_mask::rate_limit, &QpAttributes::rate_limit_kbps);
}

// The unused half of an XRC QP takes any value.
std::uint32_t usable_depth(std::uint8_t wanted) {
    return std::clamp<std::uint32_t>(wanted, 1, abi::max_reads_in_flight);
}

// Duplicates share the replies' room, and give way to new requests.
void reserve_responder_resources(QueuePair& qp) {
    qp.responder.replies.reserve(2 * responder::reply_resources(qp));
    qp.responder.atomic_results.reserve(responder::repeatable_replies(qp));
}

void reset(Core& core, QueuePair& qp) {
    core.forget_peer(qp);
    responder::abandon_receive(qp);
    if (qp.sends) qp.sends.discard_all();
    if (qp.own_receives.work) {
        qp.own_receives.work.discard_all();
        qp.own_receives.work.set_flushing(false);
    }
    qp.attributes = {};
    qp.route = {};
    qp.requester = {qp.sends.head(), qp.sends.head()};
    qp.awaited_replies.clear();
    qp.responder = {};
    qp.requester_turn.unlink();
    qp.responder_turn.unlink();
    qp.timer.stop();
    qp.pacer = {};
    qp.failure = {};
    qp.pacing_timer.stop();
}

// A QP that its program stops has not failed, so the replies that it drops earn no NAK.
void stop(Core& core, QueuePair& qp) {
    if (qp.state() != QpState::error && !qp.responder.replies.empty()) {
        responder::drop_replies_from(qp, qp.responder.replies.front().first);
    }
    enter_error(core, qp);
}

void enter(Core& core, QueuePair& qp, QpState state, bool notify_drained) {
    if (state == QpState::reset) return reset(core, qp);
    if (state == QpState::error) return stop(core, qp);

    const QpState previous = std::exchange(qp.attributes.state, state);
    if (state == QpState::rtr && qp.type == abi::QpType::ud) {
        qp.attributes.path_mtu_bytes = core.config.max_path_mtu;
    }
    if (state == QpState::rts) {
        qp.attributes.draining = 0;
        if (previous == QpState::sqe) qp.failure = {};
        if (qp.sends) core.schedule(qp.requester_turn);
    }
    if (state == QpState::sqd && previous == QpState::rts) {
        qp.attributes.draining = 1;
        qp.attributes.notify_drained = notify_drained ? 1 : 0;
        requester::retire(core, qp);
    }
}

}  // namespace

std::optional<Refusal> modify_qp(Core& core, QueuePair& qp, const QpAttributes& wanted,
                                 std::uint32_t mask) {
    if (auto refusal = check_modification(core.config, qp, wanted, mask)) return refusal;
    const auto sets = [mask](std::uint32_t attribute) { return (mask & attribute) != 0; };

    copy_attributes(qp.attributes, wanted, mask);
    RequesterState& requester = qp.requester;
    if (sets(qp_mask::send_psn)) {
        requester.unacknowledged = requester.next = Psn(wanted.send_psn);
        requester.sent_end = requester.unassigned = requester.next;
    }
    if (sets(qp_mask::retry_count)) requester.retries_left = wanted.retry_count;
    if (sets(qp_mask::rnr_retry)) requester.rnr_retries_left = wanted.rnr_retry;
    if (sets(qp_mask::initiator_depth)) {
        qp.awaited_replies.reserve(usable_depth(wanted.initiator_depth));
    }
    if (sets(qp_mask::receive_psn)) qp.responder.expected = Psn(wanted.receive_psn);
    if (sets(qp_mask::responder_resources)) reserve_responder_resources(qp);
    if (sets(qp_mask::path)) {
        qp.own_address = core.config.addresses[wanted.path.source_index].gid;
        qp.route = {};
        core.neighbours.resolve(wanted.path.destination, core.now);  // ahead of the first packet
    }
    if (sets(qp_mask::rate_limit)) {
        qp.pacer.set_limit(wanted.rate_limit_kbps * 1e3, wanted.max_burst_bytes, core.now);
        if (qp.pacing_timer.running()) core.pacing_timers.start(qp.pacing_timer, core.now);
    }
    if (sets(qp_mask::state)) {
        enter(core, qp, wanted.state, sets(qp_mask::notify_drained) && wanted.notify_drained != 0);
    }
    return std::nullopt;
}

QpAttributes query_qp(const QueuePair& qp) {
    QpAttributes attributes = qp.attributes;
    attributes.current_state = attributes.state;
    attributes.send_psn = qp.requester.unassigned.value();
    attributes.receive_psn = qp.responder.expected.value();
    if (qp.type == abi::QpType::ud) {
        attributes.path = {};
        attributes.destination_qpn = 0;
    }
    return attributes;
}

}  // namespace uroce
