#pragma once

#include <compare>
#include <cstdint>

namespace uroce {

// Whose a QP is.
struct Owner {
    auto operator<=>(const Owner&) const = default;

    std::uint32_t user = 0;
    // Below 0 for a process that the host cannot see, which may go by several numbers.
    std::int32_t process = 0;
};

}  // namespace uroce
