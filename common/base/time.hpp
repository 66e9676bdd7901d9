#pragma once

#include <chrono>

namespace uroce {

// Since any fixed moment. The engine has no clock: its caller says what time it is.
using Time = std::chrono::nanoseconds;
inline constexpr Time never = Time::max();

}  // namespace uroce
