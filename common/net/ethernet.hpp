// The sizes and fixed values of Ethernet, IP and UDP headers. No length counts the FCS.
#pragma once

#include <cstdint>

namespace uroce::wire {

inline constexpr std::uint32_t ethernet_bytes = 14, vlan_bytes = 4, ipv4_bytes = 20,
                               ipv6_bytes = 40, udp_bytes = 8;
// What every RoCE packet has around its payload, and the most that an IP packet may have.
inline constexpr std::uint32_t bth_bytes = 12, icrc_bytes = 4, max_overhead_bytes = 88;
// A port's buffers hold the longest frame that a transport sends.
inline constexpr std::uint32_t least_frame_bytes = 60, max_frame_bytes = 4202;

inline constexpr std::uint16_t ether_type_ipv4 = 0x0800, ether_type_arp = 0x0806,
                               ether_type_vlan = 0x8100, ether_type_ipv6 = 0x86dd,
                               ether_type_mac_control = 0x8808;

inline constexpr std::uint8_t ip_protocol_icmp = 1, ip_protocol_udp = 17, ip_protocol_icmpv6 = 58;
inline constexpr std::uint8_t default_hop_limit = 64;
inline constexpr std::uint32_t flow_label_mask = 0xfffff;
inline constexpr std::uint16_t ipv4_fragment_bits = 0x3fff, vlan_id_bits = 0x0fff;
inline constexpr std::uint16_t roce_udp_port = 4791;

}  // namespace uroce::wire
