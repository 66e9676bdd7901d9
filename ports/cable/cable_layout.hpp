// The memory that the two ends of a cable share: a ring of frames each way.
//
// The sender builds each frame in the ring and the receiver reads it there, so the cable itself
// copies nothing. A full ring makes the sender wait, so it loses nothing either.
#pragma once

#include <array>
#include <atomic>

#include "common/net/ethernet.hpp"
#include "common/net/frame.hpp"
#include "common/os/core_mark.hpp"
#include "common/os/mapping.hpp"
#include "common/os/unique_fd.hpp"

namespace uroce::cable {

inline constexpr std::uint32_t version = 4;
inline constexpr std::uint32_t slot_count = 256;
inline constexpr std::uint32_t burst_size = max_burst_frames;
inline constexpr std::size_t cache_line_bytes = 64;

// Frames begin this far into a cache line, so that the payload of most IPv4 packets begins one.
inline constexpr std::uint32_t frame_indent = 10;
inline constexpr std::uint32_t buffer_bytes = packed_stride(frame_indent + wire::max_frame_bytes);
// A burst never wraps, so the ring's end may lie unused. With room for that too, only the slots can
// run out.
inline constexpr std::uint32_t ring_bytes = (slot_count + burst_size) * buffer_bytes;

// Where a frame lies in the ring.
struct Slot {
    std::uint32_t offset;
    std::uint16_t length;
    std::uint16_t priority;  // for a core that transmits through another
};

// What a blocked end wants to be woken for.
enum class Sleep : std::uint32_t { awake, until_frames, until_frames_or_room };

// What one end writes.
struct End {
    alignas(cache_line_bytes) std::atomic<std::uint32_t> sent;
    std::atomic<CoreMark> core;  // that sent last
    alignas(cache_line_bytes) std::atomic<std::uint32_t> received;
    alignas(cache_line_bytes) std::atomic<Sleep> sleep;  // the waker clears it
    alignas(cache_line_bytes) std::array<Slot, slot_count> slots;
    std::array<std::byte, frame_indent> indent;
    std::array<std::byte, ring_bytes> ring;
};

using Layout = std::array<End, 2>;

// One end's hold on a cable that has both ends plugged in.
struct Connection {
    Mapping memory;
    unsigned side;  // which End is ours
    UniqueFd wake_us;
    UniqueFd wake_peer;
};

}  // namespace uroce::cable
