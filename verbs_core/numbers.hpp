// The numbers that name QPs and memory, as types that cannot be confused.
#pragma once

#include <cstdint>

namespace uroce {

inline constexpr std::uint32_t mask_24_bits = 0xffffff;

enum class Qpn : std::uint32_t { management = 1, multicast = mask_24_bits };
enum class Key : std::uint32_t {};

// A datagram with this Q_Key is for the connection manager, so no program's QP may have it.
inline constexpr std::uint32_t management_qkey = 0x80010000;

}  // namespace uroce
