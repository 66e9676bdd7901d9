// Pauses in a DPDK device's own hardware, which is far quicker than a poll loop.
#pragma once

#include "common/net/port_spec.hpp"

namespace uroce {

// True if the device has agreed to send and obey the pauses that `port` asks for.
bool start_flow_control(std::uint16_t device, const PortSpec& port);

// As far as the driver allows, the device neither obeys pause frames nor keeps them to itself.
void pass_pauses_to_software(std::uint16_t device);

}  // namespace uroce
