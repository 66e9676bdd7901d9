// What a QP has measured of its path's round trip. All are 0 before the first sample.
#pragma once

#include <algorithm>
#include <array>

#include "common/base/time.hpp"

namespace uroce {

class RoundTrip {
public:
    Time latest() const { return latest_; }
    Time smoothed() const { return smoothed_; }
    // With empty queues. It forgets in 10 to 20 seconds, since the route may change.
    Time least() const { return std::min(least_[0], least_[1]); }

    void add(Time sample, Time now) {
        if (smoothed_ == Time{}) {
            smoothed_ = sample;
            least_.fill(sample);
        }
        latest_ = sample;
        smoothed_ += (sample - smoothed_) / 8;
        if (now >= next_period_at_) {
            least_ = {sample, least_[0]};
            next_period_at_ = now + period;
        }
        least_[0] = std::min(least_[0], sample);
    }

private:
    static constexpr Time period = std::chrono::seconds(10);

    Time latest_{};
    Time smoothed_{};
    std::array<Time, 2> least_{};  // in this period and the last
    Time next_period_at_{};
};

}  // namespace uroce
