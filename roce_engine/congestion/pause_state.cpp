#include "roce_engine/congestion/pause_state.hpp"

#include <algorithm>
#include <utility>

namespace uroce {

PrioritySet PauseState::handle(const CongestionSettings& settings, const wire::Pause& pause,
                               Time now, Counters* counters) {
    if (counters != nullptr && pause.global) ++counters->rx_global_pause;
    const PrioritySet expired = handle_timeout(now, counters);
    const PrioritySet obeyed = pause.global == settings.global_pause ? settings.lossless : 0;
    for (unsigned priority = 0; priority < priority_count; ++priority) {
        if (!contains(pause.priorities, priority)) continue;
        if (counters != nullptr && !pause.global) ++counters->priorities[priority].rx_pause;
        if (!contains(obeyed, priority) || (pause.quanta[priority] == 0 && !holds(priority))) {
            continue;
        }
        paused_ |= only_priority(priority);
        counted_to_[priority] = now;
        ends_[priority] =
            now + wire::pause_time(pause.quanta[priority], settings.link_bits_per_second);
    }
    const PrioritySet resumed = handle_timeout(now, counters);
    return (expired | resumed) & ~paused_;
}

PrioritySet PauseState::handle_timeout(Time now, Counters* counters) {
    PrioritySet ended = 0;
    next_end_ = never;
    for (unsigned priority = 0; paused_ >> priority != 0; ++priority) {
        if (!holds(priority)) continue;
        const Time until = std::min(now, ends_[priority]);
        totals_[priority] += until - std::exchange(counted_to_[priority], until);
        if (counters != nullptr) {
            counters->priorities[priority].rx_pause_duration =
                totals_[priority] / std::chrono::microseconds(1);
        }
        if (ends_[priority] <= now) {
            ended |= only_priority(priority);
        } else {
            next_end_ = std::min(next_end_, ends_[priority]);
        }
    }
    paused_ &= ~ended;
    return ended;
}

}  // namespace uroce
