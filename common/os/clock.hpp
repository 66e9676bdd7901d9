#pragma once

#include <ctime>

#include "common/base/time.hpp"

namespace uroce {

// CLOCK_MONOTONIC, which is also what completions' timestamps promise.
inline Time monotonic_now() {
    timespec now{};
    ::clock_gettime(CLOCK_MONOTONIC, &now);
    return std::chrono::seconds(now.tv_sec) + Time(now.tv_nsec);
}

inline timespec to_timespec(Time time) {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
    return {seconds.count(), (time - seconds).count()};
}

}  // namespace uroce
