// The memory that the two ends of a cable share: a ring of frames each way.
//
// The sender builds each frame in its slot and the receiver reads it there, so the cable itself
// copies nothing. A full ring makes the sender wait, so it loses nothing either.
#pragma once

#include <array>
#include <atomic>

#include "common/net/ethernet.hpp"
#include "common/os/mapping.hpp"
#include "common/os/unique_fd.hpp"

namespace uroce::cable {

inline constexpr std::uint32_t version = 2;
inline constexpr std::uint32_t slot_count = 256;
inline constexpr std::size_t cache_line_bytes = 64;

struct alignas(cache_line_bytes) Slot {
    std::uint32_t length;
    // Puts the payload of most IPv4 packets at the start of a cache line.
    std::array<std::byte, 6> gap;
    std::array<std::byte, wire::max_frame_bytes> frame;
};

// What a blocked end wants to be woken for.
enum class Sleep : std::uint32_t { awake, until_frames, until_frames_or_room };

// What one end writes.
struct End {
    alignas(cache_line_bytes) std::atomic<std::uint32_t> sent;
    std::atomic<std::uint32_t> core;  // one more than the core that sent last, or 0
    alignas(cache_line_bytes) std::atomic<std::uint32_t> received;
    alignas(cache_line_bytes) std::atomic<Sleep> sleep;  // the waker clears it
    std::array<Slot, slot_count> slots;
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
