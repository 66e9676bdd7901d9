#include "roce_engine/congestion/control.hpp"

namespace uroce {

void CongestionControl::handle_timeouts(Scheduler& scheduler, Time now) {
    backpressure.handle_timeout(now);
    while (Timer* timer = pacing_timers_.pop_expired(now))
        scheduler.schedule_both_sides(static_cast<QpTimer*>(timer)->qp);
}

// An ACK is too small to matter, and a CNP for it would slow the READ responses behind it.
void CongestionControl::notice_congestion(RoceQp& qp, const wire::Packet& packet, Time now) {
    const std::optional<DcqcnProfile>& dcqcn = config_.congestion.dcqcn;
    if (!dcqcn || packet.traits().operation == wire::Operation::acknowledge) return;
    const bool marked =
        packet.congestion_experienced() || (packet.ecn_capable() && backpressure.marks_next());
    if (!marked || now < qp.congestion.next_cnp_at || cnps_.full()) return;

    qp.congestion.next_cnp_at = now + dcqcn->least_time_between_cnps;
    PendingCnp cnp{qp.attributes.path, Qpn{qp.attributes.destination_qpn}};
    if (qp.type == abi::QpType::ud) {
        cnp = {{packet.source(), 0, *config_.index_of(packet.destination())}, packet.source_qpn()};
    }
    cnps_.push_back(cnp);
    ++qp.counters.np_cnp_sent;
}

void CongestionControl::handle_cnp(RoceQp* qp, const wire::Packet& packet, Time now) {
    const bool from_peer =
        qp != nullptr && qp->state() >= abi::QpState::rtr &&
        (qp->type == abi::QpType::ud || same(packet.source(), qp->attributes.path.destination));
    if (!from_peer || !config_.congestion.dcqcn) {
        ++counters_.rp_cnp_ignored;
        return;
    }
    ++counters_.rp_cnp_handled;
    ++qp->counters.rp_cnp_handled;
    if (qp->is_selective()) return qp->selective->outflow.window.handle_mark(now);
    qp->pacer.handle_cnp(config_.congestion, now);
}

void CongestionControl::add_frames(Burst& burst, Router& router, Time now) {
    if (backpressure.has_pause() && burst.room() != 0) {
        if (const auto pause = backpressure.poll_pause(now)) add_pause(burst, *pause);
    }
    for (; has_cnp_to_send() && burst.room() != 0; cnps_.pop_front()) {
        Route route;
        if (!router.find_cnp_route(route, cnps_.front().path, cnps_.front().destination, now))
            continue;
        constexpr std::array<std::byte, wire::cnp_payload_bytes> reserved{};
        burst.open(route, {.opcode = wire::cnp_opcode}, reserved.size(), {});
        burst.append(reserved.data(), reserved.size());
        burst.close();
        ++counters_.np_cnp_sent;
    }
}

void CongestionControl::add_pause(Burst& burst, const wire::Pause& pause) {
    burst.add_frame([&](std::byte* frame) { return wire::write_pause(frame, config_.mac, pause); });
    if (pause.global) {
        ++counters_.tx_global_pause;
        return;
    }
    for (unsigned priority = 0; priority < priority_count; ++priority) {
        if (contains(pause.priorities, priority)) ++counters_.priorities[priority].tx_pause;
    }
}

std::uint32_t CongestionControl::allowance(RoceQp& qp, Time now) {
    const double credit = qp.pacer.credit(config_.congestion, now);
    if (credit < 0) {
        pacing_timers_.start(qp.congestion.pacing_timer, qp.pacer.wake_time());
        return 0;
    }
    return static_cast<std::uint32_t>(std::clamp<double>(credit / qp.mtu(), 1, packets_per_turn));
}

void CongestionControl::count_paced(const Turn& turn, std::span<const Frame> frames) const {
    RoceQp& qp = turn.qp;
    for (const Frame& frame : frames) {
        if (qp.pacer.is_pacing())
            qp.pacer.count_sent(config_.congestion, wire::bytes_on_wire(frame.length));
        qp.congestion.last_sender = turn.side;
    }
}

void CongestionControl::set_rate_limit(RoceQp& qp, const abi::QpAttributes& wanted, Time now) {
    qp.pacer.set_limit(wanted.rate_limit_kbps * 1e3, wanted.max_burst_bytes, now);
    if (qp.congestion.pacing_timer.running()) pacing_timers_.start(qp.congestion.pacing_timer, now);
}

}  // namespace uroce
