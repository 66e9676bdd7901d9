// Zeroed memory that another process can map, but neither shrink nor grow.
#pragma once

#include <string>

#include "common/os/mapping.hpp"
#include "common/os/process_limits.hpp"
#include "common/os/unique_fd.hpp"

namespace uroce {

inline constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;

struct SharedMemory {
    UniqueFd fd;
    Mapping mapping;
    bool huge = false;

    // Hugepages are used if they are wanted, are free, and UROCE_HUGEPAGES is not "off". The size
    // is then rounded up to whole ones.
    static SharedMemory create(const char* name, std::size_t bytes, bool want_huge);
};

// Linux holds shared memory to `ulimit -f`, as it does any file.
inline std::size_t largest_shared_memory() {
    return soft_limit(RLIMIT_FSIZE);
}

// Throws unless that limit allows so many bytes, which `needer` cannot do without.
void insist_on_shared_memory(std::size_t bytes, const std::string& needer);

}  // namespace uroce
