// What stands between one core's port and its engine while there are faults or captures.
#pragma once

#include <map>
#include <string>

#include "dpdk_app/roce/capture_tap.hpp"
#include "dpdk_app/roce/fault_injector.hpp"

namespace uroce {

// Where a received frame is from. The link's own frames do not cross any port but loopback.
enum class Origin : std::uint8_t { port, self };

class Instruments {
public:
    using Totals = std::map<std::string, std::uint64_t>;

    Instruments(unsigned core, bool loopback, FaultPlan& plan)
        : core_(core), loopback_(loopback), plan_(plan) {}

    // While it is false, the poll loop need call nothing else.
    bool in_use() const { return in_use_; }

    // ---- On the packet path. A result is at most a burst, and is valid until the next call.

    // Returns what the engine is to receive in their place. None may be due from that origin.
    std::span<const Frame> admit(Origin origin, std::span<const Frame> frames);
    void note_sent(std::span<const Frame> frames);

    // Frames that a fault has held back.
    Time next_due(Origin origin) const;
    Time next_due() const { return std::min(next_due(Origin::port), next_due(Origin::self)); }
    // Only when some are due.
    std::span<const Frame> take_due(Origin origin, Time now);
    // Once the last result has been used. Frees what cleared faults no longer need.
    void tidy();

    // ---- While the core is paused

    void follow_new_plan();
    void add(CaptureTap& tap);
    void remove(CaptureTap& tap);
    void add_counters_to(Totals& totals) const;

private:
    FaultInjector* injector(Origin origin) const {
        return injectors_[static_cast<std::size_t>(origin)].get();
    }
    std::span<const Frame> note_received(Origin origin, std::span<const Frame> frames);
    void capture(std::span<const Frame> frames, abi::Direction direction, bool only_unicast);

    bool in_use_ = false;
    unsigned core_;
    bool loopback_;
    FaultPlan& plan_;
    std::array<std::unique_ptr<FaultInjector>, 2> injectors_;  // by origin
    std::vector<CaptureTap*> taps_;
    FaultCounters faults_;
    std::uint64_t captured_ = 0;
    std::uint64_t not_captured_ = 0;
};

}  // namespace uroce
