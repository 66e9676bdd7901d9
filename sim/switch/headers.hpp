// The few fields of a frame that a switch reads and changes.
#pragma once

#include "sim/switch/settings.hpp"

namespace uroce::sim {

using Bytes = std::vector<std::byte>;

// DSCP and ECN, of an IP packet.
std::optional<std::uint8_t> traffic_class_of(const wire::EthernetFrame& frame);
// The frame must have one. An IPv4 checksum is corrected, and the ICRC does not cover the field.
void set_traffic_class(std::span<std::byte> frame, std::uint8_t traffic_class);

// A frame that lacks the trusted field has its VLAN priority, or else 0.
unsigned priority_of(const wire::EthernetFrame& frame, const PortSettings& port);

// Of the IP addresses and any UDP or TCP ports, or else of the Ethernet addresses.
std::uint64_t flow_hash(const wire::EthernetFrame& frame, std::uint64_t seed);

}  // namespace uroce::sim
