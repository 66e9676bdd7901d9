#include "verbs_provider/link/ring_arenas.hpp"

#include <valgrind/memcheck.h>

#include "verbs_provider/boundary.hpp"

namespace uroce::provider {

RingArenas::Lease RingArenas::lease(const abi::RingPlace& place, std::span<const UniqueFd> fds) {
    if (place.shape.entries == 0) return {};
    const std::lock_guard lock(mutex_);
    auto found = arenas_.find(place.arena);
    if (found == arenas_.end()) {
        require(!fds.empty(), EPROTO);
        Mapping memory = Mapping::shared(fds.front().get(), place.arena_bytes);
        require(static_cast<bool>(memory), ENOMEM);
        found = arenas_.emplace(place.arena, Arena{std::move(memory)}).first;
    }
    ++found->second.rings;
    const Mapping& arena = found->second.memory;
    // A work ring that lay in this place may have copied the unset members of a program's requests.
    VALGRIND_MAKE_MEM_DEFINED(arena.data(), arena.size());
    return {arena.data() + place.offset, Release{this, place.arena}};
}

void RingArenas::release(std::uint64_t arena) {
    const std::lock_guard lock(mutex_);
    const auto found = arenas_.find(arena);
    if (--found->second.rings == 0) arenas_.erase(found);
}

}  // namespace uroce::provider
