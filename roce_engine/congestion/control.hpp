// What one core does about pauses, marks and CNPs, and how it holds back a QP that is paced.
#pragma once

#include "roce_engine/congestion/backpressure.hpp"
#include "roce_engine/transmit/burst.hpp"
#include "roce_engine/transmit/scheduler.hpp"

namespace uroce {

class CongestionControl {
public:
    CongestionControl(const EngineConfig& config, LinkBackpressure& link, unsigned core,
                      const PauseState& pauses, Counters& counters)
        : backpressure(config.congestion, link, core),
          config_(config),
          pauses_(pauses),
          counters_(counters) {}

    // Sends the packet's sender a CNP if it met congestion, on the way or in our receive ring.
    void inspect(RoceQp& qp, const wire::Packet& packet, Time now) {
        if (is_of_interest(packet)) [[unlikely]]
            notice_congestion(qp, packet, now);
    }
    bool is_of_interest(const wire::Packet& packet) const {
        return packet.congestion_experienced() || backpressure.is_marking();
    }
    // `qp` is null if the CNP names none.
    void handle_cnp(RoceQp* qp, const wire::Packet& packet, Time now);

    // The pauses and CNPs that are to be sent.
    bool has_frames() const { return backpressure.has_pause() || has_cnp_to_send(); }
    void add_frames(Burst& burst, Router& router, Time now);

    // How many packets a paced QP may send. If none, a timer will give it another turn.
    std::uint32_t allowance(RoceQp& qp, Time now);
    void count_paced(const Turn& turn, std::span<const Frame> frames) const;
    void set_rate_limit(RoceQp& qp, const abi::QpAttributes& wanted, Time now);

    void handle_timeouts(Scheduler& scheduler, Time now);
    Time next_deadline() const {
        return std::min(pacing_timers_.next_deadline(), backpressure.next_deadline());
    }

    // When the latest pause of a priority ends or ended, whichever way it went. 0 if there was
    // none.
    Time end_of_pauses(unsigned priority) const {
        if (!contains(config_.congestion.lossless, priority)) return {};
        return std::max(pauses_.end_of_pause(priority), backpressure.end_of_pause());
    }

    Backpressure backpressure;

private:
    static constexpr std::uint32_t most_waiting_cnps = 256;

    struct PendingCnp {
        abi::AddressVector path;
        Qpn destination;
    };

    bool has_cnp_to_send() const {
        return !cnps_.empty() && !pauses_.holds(config_.congestion.cnp_priority());
    }
    void notice_congestion(RoceQp& qp, const wire::Packet& packet, Time now);
    void add_pause(Burst& burst, const wire::Pause& pause);

    const EngineConfig& config_;
    const PauseState& pauses_;
    Counters& counters_;
    FixedQueue<PendingCnp> cnps_{most_waiting_cnps};
    TimerWheel pacing_timers_{Time{512}};
};

}  // namespace uroce
