// What a switch counts. Bytes are of frames without their FCS.
#pragma once

#include <array>
#include <cstdint>

#include "roce_engine/wire/pause.hpp"

namespace uroce::sim {

// clang-format off
#define UROCE_SWITCH_PRIORITY_COUNTERS(X) \
    X(rx_frames) \
    X(rx_bytes) \
    X(tx_frames) \
    X(tx_bytes) \
    X(ecn_marked) \
    X(rx_pause) \
    X(tx_pause) \
    X(rx_pause_ns) \
    X(drop_headroom) \
    X(drop_queue) \
    X(drop_watchdog) \
    X(drop_mtu) \
    X(drop_port_down) \
    X(watchdog_storms) \
    X(watchdog_restores) \
    X(peak_queue_bytes) \
    X(peak_headroom_bytes)

#define UROCE_SWITCH_PORT_COUNTERS(X) \
    X(rx_global_pause) \
    X(tx_global_pause) \
    X(rx_malformed) \
    X(rx_flooded) \
    X(rx_filtered)
// clang-format on

#define UROCE_DECLARE_COUNTER(name) std::uint64_t name = 0;

struct PriorityCounters {
    UROCE_SWITCH_PRIORITY_COUNTERS(UROCE_DECLARE_COUNTER)

    std::uint64_t drops() const {
        return drop_headroom + drop_queue + drop_watchdog + drop_mtu + drop_port_down;
    }
    bool operator==(const PriorityCounters&) const = default;
};

struct PortCounters {
    UROCE_SWITCH_PORT_COUNTERS(UROCE_DECLARE_COUNTER)
    std::array<PriorityCounters, priority_count> priorities;

    bool operator==(const PortCounters&) const = default;
};

#undef UROCE_DECLARE_COUNTER

}  // namespace uroce::sim
