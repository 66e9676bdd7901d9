// How a program and the NIC name a processor core to each other. Zeroed memory names none.
#pragma once

#include <sched.h>

#include <cstdint>

namespace uroce::abi {

enum class CoreMark : std::int32_t { every = -1, none = 0 };

constexpr CoreMark mark_of(unsigned core) {
    return static_cast<CoreMark>(core + 1);
}

inline CoreMark this_core() {
    return mark_of(static_cast<unsigned>(::sched_getcpu()));
}

}  // namespace uroce::abi
