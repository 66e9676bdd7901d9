// What precedes each frame on a packet socket that has PACKET_VNET_HDR. <linux/virtio_net.h> is not
// valid C++.
#pragma once

#include <cstdint>

namespace uroce {

struct VirtioHeader {
    static constexpr std::uint8_t needs_checksum = 1, udp_segments = 5;

    std::uint8_t flags;
    std::uint8_t segmentation;
    std::uint16_t header_bytes;
    std::uint16_t segment_bytes;
    std::uint16_t checksum_start;
    std::uint16_t checksum_offset;
};

}  // namespace uroce
