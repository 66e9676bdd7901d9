// Pauses in a DPDK device's own hardware, which is far quicker than a poll loop.
#pragma once

#include "common/net/port_spec.hpp"

namespace uroce {

// True if the device now sends and obeys the pauses that `port` asks for.
bool start_flow_control(std::uint16_t device, const PortSpec& port);

}  // namespace uroce
