// Room for a burst of frames in a port's own memory.
#pragma once

#include <array>

#include "common/net/ethernet.hpp"
#include "common/net/frame.hpp"

namespace uroce {

struct alignas(64) FrameBuffers {
    static constexpr std::uint32_t stride = packed_stride(wire::max_frame_bytes);

    // The payload of most IPv4 packets then begins a cache line.
    std::array<std::byte, 10> indent;
    std::array<std::byte, max_burst_frames * stride> bytes;
};

}  // namespace uroce
