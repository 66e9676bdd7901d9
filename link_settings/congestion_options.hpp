// The flags for priorities, flow control and congestion control, checked.
#pragma once

#include "link_settings/arguments.hpp"
#include "roce_engine/congestion/settings.hpp"

namespace uroce {

// Throws an Error that says what is wrong.
CongestionSettings check_congestion(const Arguments& arguments);

}  // namespace uroce
