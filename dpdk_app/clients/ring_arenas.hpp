// Cuts one client's rings out of a few large pieces of shared memory. A piece for each ring would
// waste most of a hugepage, and 64 K QPs would exceed the kernel's limit on mappings.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "common/os/shared_memory.hpp"
#include "dpdk_app/clients/mapping_guard.hpp"
#include "dpdk_app/clients/quota.hpp"
#include "host_abi/control.hpp"

namespace uroce {

struct Arena {
    Arena(std::uint64_t number, const Caller& caller, std::size_t bytes, bool want_huge);

    std::uint64_t id;
    Charge for_descriptor;
    Charge for_bytes;
    SharedMemory memory;
    MappingGuard guard;
    std::map<std::size_t, std::size_t> holes;  // offset to size
    std::size_t untouched_from = 0;
};

// Zeroed memory, which goes back to its arena. The last one to go frees the arena.
class RingMemory {
public:
    RingMemory() = default;
    RingMemory(std::shared_ptr<Arena> arena, std::size_t offset, std::size_t bytes)
        : arena_(std::move(arena)), offset_(offset), bytes_(bytes) {}
    RingMemory(RingMemory&&) = default;
    RingMemory& operator=(RingMemory&& other) noexcept;
    ~RingMemory();

    explicit operator bool() const { return arena_ != nullptr; }
    int fd() const { return arena_->memory.fd.get(); }

    template <typename Ring>
    Ring ring(abi::RingShape shape, std::size_t at = 0) const {
        return {arena_->memory.mapping.data() + offset_ + at, shape};
    }

    // For a queue that a QP may lack.
    abi::WorkRing optional_ring(abi::RingShape shape, std::size_t at = 0) const {
        return shape.entries == 0 ? abi::WorkRing{} : ring<abi::WorkRing>(shape, at);
    }

    abi::RingPlace place(abi::RingShape shape, std::size_t at = 0) const {
        if (shape.entries == 0) return {};
        return {arena_->id, arena_->memory.mapping.size(), offset_ + at, shape};
    }

private:
    std::shared_ptr<Arena> arena_;
    std::size_t offset_ = 0;
    std::size_t bytes_ = 0;
};

class RingArenas {
public:
    explicit RingArenas(const Caller& caller) : caller_(caller) {}

    RingMemory allocate(std::size_t bytes);
    bool uses_hugepages() const;

private:
    const Caller& caller_;
    std::uint64_t last_id_ = 0;
    std::vector<std::weak_ptr<Arena>> arenas_;
};

}  // namespace uroce
