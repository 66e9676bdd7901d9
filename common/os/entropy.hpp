#pragma once

#include <sys/random.h>

#include <cstdint>

#include "common/os/errors.hpp"

namespace uroce {

inline std::uint64_t unguessable_number() {
    std::uint64_t number = 0;
    while (::getrandom(&number, sizeof number, 0) != sizeof number) {
        if (errno != EINTR) throw_errno("get random numbers");
    }
    return number;
}

}  // namespace uroce
