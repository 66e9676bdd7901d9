// What the benchmarks that are ordinary verbs programs have in common.
#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string>

namespace uroce::perf {

inline void check(bool succeeded, const char* action) {
    if (!succeeded)
        throw std::runtime_error(std::string("cannot ") + action + ": " + std::strerror(errno));
}

template <typename T>
T* made(T* object, const char* action) {
    check(object != nullptr, action);
    return object;
}

// At least one.
inline std::span<ibv_device*> list_devices() {
    int count = 0;
    ibv_device** devices = made(ibv_get_device_list(&count), "list the devices");
    if (count == 0) throw std::runtime_error("there is no device; start this with `uroce run`");
    return {devices, static_cast<std::size_t>(count)};
}

// Prints what `measure` returns, or why it could not, and gives the program's exit status.
template <typename Measure>
int print_figure(const char* program, Measure&& measure) {
    try {
        std::printf("%.2f\n", measure());
        return EXIT_SUCCESS;
    } catch (const std::exception& failure) {
        std::fprintf(stderr, "%s: %s\n", program, failure.what());
        return EXIT_FAILURE;
    }
}

}  // namespace uroce::perf
