// What a link tells its senders as its own receive ring fills.
//
// An HCA on a direct cable is faster than a processor, and no switch is there to slow it. So the
// link first treats some packets as marked, as a switch's queue would, and then sends pauses.
#pragma once

#include <atomic>

#include "common/base/core_lock.hpp"
#include "host_abi/limits.hpp"
#include "roce_engine/congestion/settings.hpp"

namespace uroce {

// Any core's ring may hold any QP's packets, so every core acts on the fullest.
struct alignas(abi::cache_line_bytes) LinkBackpressure {
    std::atomic<CoreSet> marking_cores{0};
    std::atomic<CoreSet> pausing_cores{0};
    std::atomic<Time> end_of_pause{};
    std::array<std::atomic<double>, abi::max_cores> marked_shares{};
};

class Backpressure {
public:
    Backpressure(const CongestionSettings& settings, LinkBackpressure& link, unsigned core)
        : settings_(settings), link_(link), core_(core) {}

    void handle_fill(double fill);

    bool is_marking() const { return link_.marking_cores.load(std::memory_order_relaxed) != 0; }
    // For each ECN-capable packet while it is marking.
    bool marks_next();

    // When the latest pause that it sent ends, or ended.
    Time end_of_pause() const { return link_.end_of_pause.load(std::memory_order_relaxed); }

    Time next_deadline() const { return refresh_at_; }
    void handle_timeout(Time now);

    bool has_pause() const { return due_; }
    // Nothing, if another core still needs the pause that this one would end.
    std::optional<wire::Pause> poll_pause(Time now);

private:
    void set_marked_share(double share);

    const CongestionSettings& settings_;
    LinkBackpressure& link_;
    const unsigned core_;
    double marks_owed_ = 0;
    bool pausing_ = false;
    bool due_ = false;
    Time refresh_at_ = never;
};

}  // namespace uroce
