// How processes that share memory name a processor core to each other. Zeroed memory names none.
#pragma once

#include <sched.h>

#include <cstdint>

namespace uroce {

enum class CoreMark : std::uint16_t { none };

constexpr CoreMark mark_of(unsigned core) {
    return static_cast<CoreMark>(core + 1);
}

inline CoreMark this_core() {
    return mark_of(static_cast<unsigned>(::sched_getcpu()));
}

}  // namespace uroce
