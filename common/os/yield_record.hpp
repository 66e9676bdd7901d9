// Learns whether a thread's yields hand its core to someone who keeps it for a whole time slice.
// If they do, the thread had better block, since it then gets the core back when it is woken.
#pragma once

#include <algorithm>

#include "common/base/time.hpp"

namespace uroce {

class YieldRecord {
public:
    void note(Time began, Time returned) {
        if (returned - began < late_yield) return;
        const bool late_again = began - blocking_until_ < trial_time;
        period_ = late_again ? std::clamp(4 * period_, least_period, most_period) : least_period;
        blocking_until_ = returned + period_;
    }
    void forget() { *this = {}; }

    bool advise_blocking(Time now) const { return now < blocking_until_; }
    Time period() const { return period_; }

private:
    // Longer than a neighbour's turn at real work, shorter than a time slice.
    static constexpr Time late_yield = std::chrono::microseconds(500);
    // Each try at yielding can cost a time slice, so a neighbour that keeps spinning is tried less
    // often.
    static constexpr Time least_period = std::chrono::milliseconds(1),
                          most_period = std::chrono::milliseconds(500);
    static constexpr Time trial_time = std::chrono::milliseconds(10);

    Time blocking_until_{};
    Time period_{};
};

}  // namespace uroce
