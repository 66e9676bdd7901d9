#include "common/base/timer_wheel.hpp"

#include <algorithm>

namespace uroce {

// A near timer goes in the first fine slot after its deadline. A far one goes in the last coarse
// slot before it, or as far as the wheel reaches, and is filed again from there.
void TimerWheel::file(Timer& timer) {
    const std::int64_t fine_now = turned_to_ / fine_.tick;
    std::int64_t ticks = std::max((timer.deadline_ - Time{1}) / fine_.tick, fine_now) + 1;
    Level* level = &fine_;
    if (ticks - fine_now > slot_count) {
        level = &coarse_;
        ticks = std::min(timer.deadline_ / coarse_.tick, turned_to_ / coarse_.tick + slot_count);
    }
    level->slot(ticks).push_back(timer);
    timer.filed_for_ = level->tick * ticks;
    earliest_ = std::min(earliest_, timer.filed_for_);
}

void TimerWheel::turn(Time now) {
    earliest_ = never;
    for (Level* level : {&fine_, &coarse_}) {
        const std::int64_t first = turned_to_ / level->tick + 1;
        for (std::int64_t ticks = first; ticks != first + slot_count; ++ticks) {
            if (level->tick * ticks <= now) {
                expired_.take_all(level->slot(ticks));
            } else if (!level->slot(ticks).empty()) {
                earliest_ = std::min(earliest_, level->tick * ticks);
                break;
            }
        }
    }
    turned_to_ = now;
}

}  // namespace uroce
