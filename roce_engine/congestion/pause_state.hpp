// The pauses that a link has been asked for.
#pragma once

#include "roce_engine/congestion/settings.hpp"
#include "roce_engine/counters.hpp"

namespace uroce {

class PauseState {
public:
    PrioritySet paused() const { return paused_; }
    bool holds(unsigned priority) const { return contains(paused_, priority); }
    // When the priority's latest pause ends, or ended.
    Time end_of_pause(unsigned priority) const { return ends_[priority]; }
    Time next_deadline() const { return next_end_; }

    // Every core obeys each pause, and only the first is given counters. These return the
    // priorities that may transmit again.
    PrioritySet handle(const CongestionSettings& settings, const wire::Pause& pause, Time now,
                       Counters* counters);
    PrioritySet handle_timeout(Time now, Counters* counters);

private:
    PrioritySet paused_ = 0;
    Time next_end_ = never;
    std::array<Time, priority_count> ends_{};
    std::array<Time, priority_count> counted_to_{};
    std::array<Time, priority_count> totals_{};
};

}  // namespace uroce
