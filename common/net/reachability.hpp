#pragma once

#include <cstdint>

namespace uroce {

// Whether the Ethernet address of the next hop to some IP address is known.
enum class Reachability : std::uint8_t { resolved, pending, unreachable };

}  // namespace uroce
