// What a link tells its senders as its own receive ring fills.
//
// An HCA on a direct cable is faster than a processor, and no switch is there to slow it. So the
// link first treats some packets as marked, as a switch's queue would, and then sends pauses.
#pragma once

#include <atomic>

#include "roce_engine/congestion/settings.hpp"
#include "roce_engine/support/core_lock.hpp"

namespace uroce {

class Backpressure {
public:
    // Each core has a ring of its own, and the port stays paused while any is in `pausing_cores`.
    Backpressure(const CongestionSettings& settings, std::atomic<CoreSet>& pausing_cores,
                 unsigned core)
        : settings_(settings), pausing_cores_(pausing_cores), core_(only_core(core)) {}

    void handle_fill(double fill);

    bool is_marking() const { return marked_share_ != 0; }
    // For each ECN-capable packet while it is marking.
    bool marks_next();

    bool is_pausing() const { return pausing_; }
    // When the latest pause that it sent ends, or ended.
    Time end_of_pause() const { return end_of_pause_; }

    Time next_deadline() const { return refresh_at_; }
    void handle_timeout(Time now);

    bool has_pause() const { return due_; }
    // Nothing, if another core still needs the pause that this one would end.
    std::optional<wire::Pause> poll_pause(Time now);

private:
    const CongestionSettings& settings_;
    std::atomic<CoreSet>& pausing_cores_;
    const CoreSet core_;
    double marked_share_ = 0;
    double marks_owed_ = 0;
    bool pausing_ = false;
    bool due_ = false;
    Time refresh_at_ = never;
    Time end_of_pause_{};
};

}  // namespace uroce
