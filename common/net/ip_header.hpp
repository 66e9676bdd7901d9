// Reads and writes the IP header of a UDP datagram.
#pragma once

#include "common/net/address.hpp"
#include "common/net/ethernet.hpp"

namespace uroce::wire {

struct IpFields {
    Gid source;
    Gid destination;
    std::uint32_t flow_label;
    std::uint8_t traffic_class;
    std::uint8_t hop_limit;
};

// `ip` holds zeros, which stay in the length, the id and the checksum.
inline void write_udp_ip_header(std::byte* ip, const IpFields& fields) {
    constexpr std::uint16_t dont_fragment = 0x4000;
    if (is_ipv4(fields.destination)) {
        store_be(ip, static_cast<std::uint16_t>(0x4500 | fields.traffic_class));
        store_be(ip + 6, dont_fragment);
        store(ip + 8, fields.hop_limit);
        store(ip + 9, ip_protocol_udp);
        store(ip + 12, ipv4_of(fields.source));
        store(ip + 16, ipv4_of(fields.destination));
    } else {
        store_be(ip, 6U << 28 | std::uint32_t{fields.traffic_class} << 20 | fields.flow_label);
        store(ip + 6, ip_protocol_udp);
        store(ip + 7, fields.hop_limit);
        store(ip + 8, fields.source);
        store(ip + 24, fields.destination);
    }
}

// It has no options, and is no fragment.
inline bool is_plain_ipv4(const std::byte* ip) {
    return load<std::uint8_t>(ip) == 0x45 &&
           (load_be<std::uint16_t>(ip + 6) & ipv4_fragment_bits) == 0;
}

inline std::uint32_t ip_packet_bytes(const std::byte* ip, bool ipv6) {
    return ipv6 ? load_be<std::uint16_t>(ip + 4) + ipv6_bytes : load_be<std::uint16_t>(ip + 2);
}

}  // namespace uroce::wire
