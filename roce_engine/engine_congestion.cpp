// What the engine does on a pause, a mark or a CNP, and when a QP is paced.
#include "roce_engine/engine.hpp"
#include "roce_engine/transport/requester.hpp"
#include "roce_engine/transport/responder.hpp"

namespace uroce {

void Engine::handle_pause(const wire::Pause& pause) {
    resume(core_.pauses.handle(config_.congestion, pause, core_.now, link_counters()));
}

void Engine::resume(PrioritySet priorities) {
    if (priorities == 0) return;
    for (unsigned priority = 0; priority < priority_count; ++priority) {
        if (contains(priorities, priority)) core_.ready.take_all(core_.paused[priority]);
    }
    management_due_ = !management_.empty();
}

void Engine::handle_congestion_timeouts() {
    if (core_.now >= core_.pauses.next_deadline()) {
        resume(core_.pauses.handle_timeout(core_.now, link_counters()));
    }
    handle_transmit_timeouts(core_.now);
}

void Engine::handle_transmit_timeouts(Time now) {
    core_.now = now;
    core_.backpressure.handle_timeout(core_.now);
    while (Timer* timer = core_.pacing_timers.pop_expired(core_.now)) {
        QueuePair& qp = static_cast<QpTimer*>(timer)->qp;
        // The side that did not use up the last credit goes first.
        const bool has_replies = qp.responder.has_more_to_send();
        if (has_replies && qp.last_paced == Side::requester) core_.schedule(qp.responder_turn);
        if (qp.sends) core_.schedule(qp.requester_turn);
        if (has_replies) core_.schedule(qp.responder_turn);
    }
}

// An ACK is too small to matter, and a CNP for it would slow the READ responses behind it.
void Engine::notice_congestion(QueuePair& qp, const wire::Packet& packet) {
    const std::optional<DcqcnProfile>& dcqcn = config_.congestion.dcqcn;
    if (!dcqcn || packet.traits().operation == wire::Operation::acknowledge) return;
    const bool marked = packet.congestion_experienced() ||
                        (packet.ecn_capable() && core_.backpressure.marks_next());
    if (!marked || core_.now < qp.next_cnp_at || cnps_.full()) return;

    qp.next_cnp_at = core_.now + dcqcn->least_time_between_cnps;
    PendingCnp cnp{qp.attributes.path, Qpn{qp.attributes.destination_qpn}};
    if (qp.type == abi::QpType::ud) {
        cnp = {{packet.source(), 0, *config_.index_of(packet.destination())}, packet.source_qpn()};
    }
    cnps_.push_back(cnp);
    ++qp.setbacks.np_cnp_sent;
}

void Engine::handle_cnp(const wire::Packet& packet) {
    QueuePair* qp = directory_.qps.find(static_cast<std::uint32_t>(packet.destination_qpn()));
    const bool from_peer =
        qp != nullptr && qp->state() >= abi::QpState::rtr &&
        (qp->type == abi::QpType::ud || same(packet.source(), qp->attributes.path.destination));
    if (!from_peer || !config_.congestion.dcqcn) {
        ++core_.counters.rp_cnp_ignored;
        return;
    }
    ++core_.counters.rp_cnp_handled;
    ++qp->setbacks.rp_cnp_handled;
    qp->pacer.handle_cnp(config_.congestion, core_.now);
}

bool Engine::has_cnp_to_send() const {
    return !cnps_.empty() && !core_.pauses.holds(core_.cnp_priority());
}

void Engine::add_congestion_frames() {
    Burst& burst = core_.burst;
    if (core_.backpressure.has_pause() && burst.room() != 0) {
        if (const auto pause = core_.backpressure.poll_pause(core_.now)) add_pause(*pause);
    }
    for (; has_cnp_to_send() && burst.room() != 0; cnps_.pop_front()) {
        Route route;
        if (!core_.find_cnp_route(route, cnps_.front().path, cnps_.front().destination)) continue;
        constexpr std::array<std::byte, wire::cnp_payload_bytes> reserved{};
        burst.open(route, {.opcode = wire::cnp_opcode}, reserved.size(), {});
        burst.append(reserved.data(), reserved.size());
        burst.close();
        ++core_.counters.np_cnp_sent;
    }
}

void Engine::add_pause(const wire::Pause& pause) {
    core_.burst.add_frame(
        [&](std::byte* frame) { return wire::write_pause(frame, config_.mac, pause); });
    if (pause.global) {
        ++core_.counters.tx_global_pause;
        return;
    }
    for (unsigned priority = 0; priority < priority_count; ++priority) {
        if (contains(pause.priorities, priority)) ++core_.counters.priorities[priority].tx_pause;
    }
}

void Engine::take_paced_turn(QpLink& turn) {
    QueuePair& qp = turn.qp;
    if (turn.side == Side::responder && qp.responder.replies.empty()) {
        return responder::take_turn(core_, qp, 1);  // an ACK is never held back
    }
    const double credit = qp.pacer.credit(config_.congestion, core_.now);
    if (credit < 0) return core_.pacing_timers.start(qp.pacing_timer, qp.pacer.wake_time());

    const auto packets = std::clamp<double>(credit / qp.mtu(), 1, packets_per_turn);
    const std::size_t before = core_.burst.frames().size();
    (turn.side == Side::requester ? requester::take_turn : responder::take_turn)(
        core_, qp, static_cast<std::uint32_t>(packets));
    for (const Frame& frame : core_.burst.frames().subspan(before)) {
        if (qp.pacer.is_pacing()) {
            qp.pacer.count_sent(config_.congestion, wire::bytes_on_wire(frame.length));
        }
        qp.last_paced = turn.side;
    }
}

}  // namespace uroce
