// Damages one stream of received frames, on purpose.
#pragma once

#include <vector>

#include "common/base/random.hpp"
#include "dpdk_app/roce/held_frames.hpp"
#include "host_abi/diagnosis.hpp"
#include "ports/port.hpp"

namespace uroce {

// What all the injectors of a link follow.
struct FaultPlan {
    abi::SetFaults faults;
    std::atomic<std::uint64_t> chosen_frames{0};  // of which only the first `times` are damaged
};

struct FaultCounters {
    std::uint64_t dropped = 0;
    std::uint64_t marked = 0;
    std::uint64_t corrupted = 0;
    std::uint64_t delayed = 0;
    std::uint64_t duplicated = 0;
    std::uint64_t reordered = 0;
    std::uint64_t overflows = 0;
};

// Its results have at most max_burst_frames, and are valid until the next call.
class FaultInjector {
public:
    FaultInjector(FaultPlan& plan, FaultCounters& counters);

    // For a changed plan. Each stream draws its own numbers, and what is held becomes due.
    void restart(unsigned stream);

    // Takes a burst, which it never writes to, and returns what is to be received now. No held
    // frame may be due.
    std::span<const Frame> apply(std::span<const Frame> frames, Time now);

    Time next_due() const {
        return std::min({surplus_.next_due(), overtaken_.next_due(), delayed_.next_due()});
    }
    std::span<const Frame> take_due(Time now);

private:
    struct Damage {
        bool drop = false;
        bool mark = false;
        bool corrupt = false;
        bool duplicate = false;
        bool delay = false;
        bool reorder = false;

        bool operator==(const Damage&) const = default;
    };

    Damage choose_damage(const Frame& frame);
    Frame altered(const Frame& frame, const Damage& damage, FrameBuffer& buffer);
    void hold(HeldFrames& queue, const Frame& frame, Time due);
    void pass(const Frame& frame);

    FaultPlan& plan_;
    FaultCounters& counters_;
    Random random_{0};
    std::vector<Frame> result_;
    std::array<FrameBuffer, max_burst_frames> altered_;
    HeldFrames surplus_;    // what did not fit in a result
    HeldFrames overtaken_;  // at most one, which waits for the next frame
    HeldFrames delayed_;
};

}  // namespace uroce
