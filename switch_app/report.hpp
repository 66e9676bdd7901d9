// The switch's settings and counters as text.
#pragma once

#include "switch_app/real_time_switch.hpp"

namespace uroce::switch_app {

// A line for each port, with the flags that a link on it needs.
std::string describe_ports(const SwitchOptions& options);

std::string counters_as_table(RealTimeSwitch& running);
// The JSON is one line.
std::string counters_as_json(RealTimeSwitch& running);

}  // namespace uroce::switch_app
