#pragma once

#include <cstddef>
#include <cstdint>

namespace uroce {

// An Ethernet frame without its FCS, in a buffer that the engine's caller owns.
struct Frame {
    std::byte* data;
    std::uint32_t length;
};

inline constexpr std::size_t max_burst_frames = 64;

}  // namespace uroce
