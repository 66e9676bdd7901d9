// The part of selective repeat that one core's requesters and responders share: the reports, the
// timers, and the buffers for packets that come early.
#pragma once

#include "roce_engine/transmit/burst.hpp"
#include "roce_engine/transmit/scheduler.hpp"

namespace uroce {

class SelectiveRepeat {
public:
    SelectiveRepeat(const EngineConfig& config, const Time& now, Burst& burst, Scheduler& scheduler,
                    Counters& counters)
        : config_(config), now_(now), burst_(burst), scheduler_(scheduler), counters_(counters) {}

    // False if the packet is not an offer that this link accepts.
    bool takes_offer(RoceQp& qp, const wire::Packet& packet);

    void report_soon(RoceQp& qp) { scheduler_.schedule_acknowledgement(qp.selective->report_turn); }
    void ask_soon(RoceQp& qp);
    void send_report(RoceQp& qp);
    // Returns what the report says of this connection, if anything. That lasts until the next call.
    const wire::Report* handle_report(RoceQp& qp, const wire::Packet& packet);

    // For a packet that has come before its turn.
    void hold(RoceQp& qp, HeldPackets& held, const wire::Packet& packet, std::uint32_t psns);
    const wire::Packet* take(HeldPackets& held, Psn next) { return held.take(next, buffers_); }
    // Once all bytes have been placed.
    void recycle_buffers() {
        if (!buffers_.taken.empty()) [[unlikely]]
            buffers_.recycle();
    }

    // How many new packets, or repairs, the path allows now.
    std::uint32_t allowance(RoceQp& qp, bool for_repairs);
    // After anything that may have changed what the QP waits for.
    void set_timer(RoceQp& qp);
    void handle_timeouts();
    Time next_deadline() const { return timers_.next_deadline(); }
    void take_over(RoceQp& qp);

private:
    void begin(RoceQp& qp) const;
    void describe_arrivals(RoceQp& qp);
    void drop_foreign_receipts(const RoceQp& qp);
    void wake(RoceQp& qp);

    const EngineConfig& config_;
    const Time& now_;
    Burst& burst_;
    Scheduler& scheduler_;
    Counters& counters_;
    HoldBuffers buffers_;
    wire::Report report_;
    TimerWheel timers_;
};

}  // namespace uroce
