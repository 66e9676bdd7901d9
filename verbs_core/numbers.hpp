// The numbers that name QPs, memory and processes, as types that cannot be confused.
#pragma once

#include <compare>
#include <cstdint>

namespace uroce {

inline constexpr std::uint32_t mask_24_bits = 0xffffff;

enum class Qpn : std::uint32_t { management = 1, multicast = mask_24_bits };
enum class Key : std::uint32_t {};

// Whose a QP is.
struct Owner {
    auto operator<=>(const Owner&) const = default;

    std::uint32_t user = 0;
    // Below 0 for a process that the host cannot see, which may go by several numbers.
    std::int32_t process = 0;
};

// A datagram with this Q_Key is for the connection manager, so no program's QP may have it.
inline constexpr std::uint32_t management_qkey = 0x80010000;

}  // namespace uroce
