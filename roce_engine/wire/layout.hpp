// The sizes and fixed values of the headers in a RoCEv2 frame.
#pragma once

#include "common/net/ethernet.hpp"

namespace uroce::wire {

inline constexpr std::uint32_t deth_bytes = 8, xrceth_bytes = 4, reth_bytes = 16, aeth_bytes = 4,
                               atomic_eth_bytes = 28, atomic_bytes = 8, immediate_bytes = 4,
                               grh_bytes = 40;

inline constexpr std::uint16_t default_pkey = 0xffff;
inline constexpr std::uint32_t ack_request_bit = 1U << 31;  // in the word that holds the PSN
inline constexpr std::uint32_t marks_shift = 24;            // of that word's reserved bits

inline constexpr std::uint32_t min_path_mtu = 256, max_path_mtu = 4096;

static_assert(max_overhead_bytes == ipv6_bytes + udp_bytes + bth_bytes + xrceth_bytes + reth_bytes +
                                        immediate_bytes + icrc_bytes);
static_assert(max_frame_bytes == ethernet_bytes + vlan_bytes + max_overhead_bytes + max_path_mtu);

// What a frame takes of a link's time: with its padding, FCS, preamble and the gap after it.
constexpr std::uint32_t bytes_on_wire(std::uint32_t frame_bytes) {
    return (frame_bytes < least_frame_bytes ? least_frame_bytes : frame_bytes) + 4 + 8 + 12;
}

inline constexpr std::uint32_t cnp_payload_bytes = 16;

// The low two bits of the IP traffic class.
namespace ecn {
inline constexpr std::uint8_t mask = 3, not_capable = 0, capable = 2, congestion_experienced = 3;
}

// The largest path MTU that fits an Ethernet MTU, or 0.
constexpr std::uint32_t path_mtu_for(std::uint32_t ethernet_mtu) {
    std::uint32_t mtu = max_path_mtu;
    while (mtu >= min_path_mtu && mtu + max_overhead_bytes > ethernet_mtu) mtu /= 2;
    return mtu >= min_path_mtu ? mtu : 0;
}

constexpr std::uint32_t pad_for(std::uint32_t payload_bytes) {
    return -payload_bytes & 3;
}

// The AETH's first byte.
namespace syndrome {
inline constexpr std::uint8_t kind_mask = 0x60, value_mask = 0x1f;
inline constexpr std::uint8_t kind_ack = 0x00, kind_rnr = 0x20, kind_nak = 0x60;
inline constexpr std::uint8_t ack = 0x1f;  // with the credit code for "no credits given"
inline constexpr std::uint8_t sequence_error = 0x60, invalid_request = 0x61, access_error = 0x62,
                              operation_error = 0x63;
}  // namespace syndrome

}  // namespace uroce::wire
