// Outlives a client that takes pages out of shared memory, by truncating its own file or by
// punching a hole in hugepages. Touching them raises SIGBUS, and a handler then puts scratch memory
// in the mapping's place.
#pragma once

#include <atomic>

#include "common/os/mapping.hpp"

namespace uroce {

class MappingGuard {
public:
    explicit MappingGuard(const Mapping& mapping);
    MappingGuard(const MappingGuard&) = delete;
    MappingGuard& operator=(const MappingGuard&) = delete;
    ~MappingGuard();

    // Set when the mapping has been replaced.
    const std::atomic<bool>& lost() const { return lost_; }

private:
    static bool rescue(std::byte* address);

    std::byte* data_;
    std::size_t size_;
    std::atomic<bool> lost_{false};
};

}  // namespace uroce
