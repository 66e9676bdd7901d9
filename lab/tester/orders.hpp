// What a tester port is, and what it can be told to do. Rates count every bit on the wire.
#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "roce_engine/config.hpp"

namespace uroce::tester {

// A flow's number is the same at its sender and its receiver.
inline constexpr unsigned max_flows = 1024;
inline constexpr std::uint64_t endless = std::numeric_limits<std::uint64_t>::max();
inline constexpr std::uint32_t max_message_bytes = 1 << 20;

struct TesterPortSettings {
    MacAddress mac{};
    LinkAddress address{};
    std::optional<Gid> gateway;
    std::uint16_t vlan = 0;
    std::vector<Gid> peers;  // the address of every port of the plan, this one too

    double link_bits_per_second = 0;
    // The port keeps to this rate by itself. 0 leaves that to the link.
    double paced_bits_per_second = 0;
    // How much lost time the port may make up for in one burst.
    Time slack{};
};

struct TrafficClass {
    std::uint8_t dscp = 0;
    std::uint8_t priority = 0;

    bool operator==(const TrafficClass&) const = default;
};

// Numbered UC SEND packets, with no window and no retransmission.
struct StreamOrder {
    unsigned flow = 0;
    unsigned peer = 0;
    TrafficClass traffic_class;
    bool ecn_capable = false;
    std::uint32_t payload_bytes = 0;
    double bits_per_second = 0;  // 0 is as fast as the port goes
    std::uint64_t frames = endless;
    // Each frame's payload is this much longer than the one before.
    std::uint32_t growth_bytes = 0;
    // It begins once the port's earlier streams have ended.
    bool waits_its_turn = false;
};

struct StormOrder {
    // With none, the frames are 802.3x's.
    std::optional<std::uint8_t> priority;
    Time length = never;
    Time not_before{};  // by the port's own clock
    // The pause is renewed at least this often.
    Time renewal = never;
};

// An engine with an RC QP for each flow.
struct TransportOrder {
    std::vector<unsigned> flows;
    TrafficClass traffic_class;
    TrafficClass cnp_class;
    std::optional<DcqcnProfile> dcqcn;
    std::uint32_t path_mtu = 0;
    Time ack_timeout{};
};

// What a peer must know to write to a flow's QP.
struct Endpoint {
    unsigned flow = 0;
    std::uint32_t qpn = 0;
    std::uint32_t key = 0;
};

struct Damage {
    enum class Kind : std::uint8_t { drop, corrupt };

    Kind kind = Kind::drop;
    std::uint32_t psn = 0;  // only its first transmission suffers
};

// RDMA WRITEs on a connected QP, whose first PSN is 0.
struct WorkOrder {
    unsigned flow = 0;
    std::uint32_t message_bytes = max_message_bytes;
    std::uint64_t messages = endless;
    std::uint32_t depth = 32;
    double bits_per_second = 0;    // 0 for no limit
    std::optional<Damage> damage;  // which also turns the trace on
};

constexpr double nanoseconds_for(std::uint64_t bytes, double bits_per_second) {
    return static_cast<double>(bytes) * 8e9 / bits_per_second;
}

constexpr Time time_for(std::uint64_t bytes, double bits_per_second) {
    return Time(static_cast<Time::rep>(nanoseconds_for(bytes, bits_per_second)) + 1);
}

constexpr double seconds_in(Time time) {
    return std::chrono::duration<double>(time).count();
}

}  // namespace uroce::tester
