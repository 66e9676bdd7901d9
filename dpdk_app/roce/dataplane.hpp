// The cores of a RoCE link, with their engines, ports and instruments.
#pragma once

#include <deque>

#include "dpdk_app/dataplane/dataplane.hpp"
#include "dpdk_app/roce/relay.hpp"
#include "dpdk_app/roce/worker.hpp"

namespace uroce {

class RoceDataplane final : public Dataplane {
public:
    struct Totals {
        Counters engines;
        Instruments::Totals instruments;
    };
    // A QP whose packets keep reaching another core than its own.
    struct Stray {
        Qpn qp;
        unsigned core;
    };

    // Core i polls queue i. A core that the port has no queue for transmits through one that has.
    RoceDataplane(EngineConfig config, EngineHost& host, const std::vector<Port*>& queues,
                  unsigned core_count, bool pinned);

    // ---- For the control thread

    Registry& registry() override { return engines_.front().registry(); }
    // The first core's engine speaks for the link.
    void call_first_engine(const std::function<void(Engine&)>& work, CoreSet others = 0) {
        call(only_core(0) | others, [&] { work(engines_.front()); });
    }
    void await_voice(QueuePair& qp) override;

    // Gives each QP to the core that its packets reach.
    void settle(const std::vector<Stray>& strays);
    Totals counters();

    const EngineConfig& config() const { return engines_.front().config(); }
    const FaultPlan& fault_plan() const { return fault_plan_; }
    unsigned capture_count() const { return capture_count_; }

    // ---- Inside a call() of all the cores

    void set_faults(const abi::SetFaults& faults);
    // A capture has a tap for each core.
    void add_capture(std::span<CaptureTap> taps);
    void remove_capture(std::span<CaptureTap> taps);

private:
    CoreLoop& loop_of(unsigned core) override { return workers_[core]; }
    Relay& join(unsigned first, unsigned second);

    FaultPlan fault_plan_;
    unsigned capture_count_ = 0;
    std::deque<Engine> engines_;
    std::deque<Worker> workers_;
    std::deque<Relay> relays_;
};

}  // namespace uroce
