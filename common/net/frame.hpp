#pragma once

#include <cstddef>
#include <cstdint>

namespace uroce {

// An Ethernet frame without its FCS, in a buffer that a port or a simulation owns.
struct Frame {
    std::byte* data;
    std::uint32_t length;
    // For a buffer to fill: its reader is so far away that a payload is best written past the
    // cache. Its owner must then order those stores, which a release store does not.
    bool bypass_cache = false;
};

// The most buffers that an engine fills in one call. A port may offer fewer.
inline constexpr std::size_t max_burst_frames = 64;

// Another core touched a frame's buffer last, so its lines are asked for this many frames early:
// enough to hide the way between chiplets, and few enough that the processor drops no request.
inline constexpr std::size_t prefetch_distance = 4;

// Fetches all of a short frame. The processor's own prefetcher finds the middle of a long one.
template <bool writing>
void prefetch_ends(const Frame& frame, std::uint32_t length) {
    __builtin_prefetch(frame.data, writing ? 1 : 0);
    if (!frame.bypass_cache) __builtin_prefetch(frame.data + 64, writing ? 1 : 0);
    __builtin_prefetch(frame.data + length - 1, writing ? 1 : 0);
}

}  // namespace uroce
