// Pauses in a DPDK device's own hardware, which is far quicker than a poll loop.
#pragma once

#include "roce_engine/congestion/settings.hpp"

namespace uroce {

// True if the device now sends and obeys the pauses that `settings` asks for.
bool start_flow_control(std::uint16_t device, const CongestionSettings& settings);

}  // namespace uroce
