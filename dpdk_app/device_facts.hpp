// What a device's facts mean for the engine of the link that is on it.
#pragma once

#include "host_abi/limits.hpp"
#include "ports/device.hpp"
#include "roce_engine/config.hpp"

namespace uroce {

static_assert(DeviceFacts::max_addresses <= abi::max_addresses);

inline void apply_facts(const DeviceFacts& facts, bool device_decides_speed, EngineConfig& config) {
    config.max_path_mtu = std::max(wire::path_mtu_for(facts.usable_mtu), wire::min_path_mtu);
    if (facts.mac) config.mac = *facts.mac;
    if (facts.addresses) config.addresses = *facts.addresses;
    config.neighbour_source = facts.neighbours;
    // The peer's ring is assumed to be like ours, and must hold a window of requests and one of
    // replies.
    if (facts.receive_ring_frames != 0)
        config.window_packets = std::min(config.window_packets, facts.receive_ring_frames / 2);
    if (device_decides_speed && facts.speed_megabits != 0)
        config.congestion.link_bits_per_second = facts.speed_megabits * 1e6;
    config.congestion.port_sends_pauses = facts.sends_pauses;
}

}  // namespace uroce
