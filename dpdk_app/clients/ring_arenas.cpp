#include "dpdk_app/clients/ring_arenas.hpp"

#include <algorithm>
#include <cstring>

namespace uroce {
namespace {

// Arenas double with their number, so a client with many rings still has few descriptors.
constexpr std::size_t least_arena_bytes = huge_page_bytes;
constexpr std::size_t max_doublings = 7;

// Hugepages are scarce and are taken at once, whereas most of a giant ring is never touched. Guests
// get none.
constexpr std::size_t max_huge_arena_bytes = 8 * huge_page_bytes;

RingMemory cut(const std::shared_ptr<Arena>& arena, std::size_t bytes) {
    const auto hole = std::find_if(arena->holes.begin(), arena->holes.end(),
                                   [bytes](const auto& entry) { return entry.second >= bytes; });
    if (hole == arena->holes.end()) return {};
    const auto [offset, size] = *hole;
    arena->holes.erase(hole);
    if (size != bytes) arena->holes[offset + bytes] = size - bytes;
    if (offset < arena->untouched_from) {
        std::memset(arena->memory.mapping.data() + offset, 0,
                    std::min(bytes, arena->untouched_from - offset));
    }
    arena->untouched_from = std::max(arena->untouched_from, offset + bytes);
    return {arena, offset, bytes};
}

}  // namespace

Arena::Arena(std::uint64_t number, const Caller& caller, std::size_t bytes, bool want_huge)
    : id(number),
      for_descriptor(caller.charge(Resource::descriptors)),
      for_bytes(caller.charge(Resource::ring_bytes, bytes)),
      memory(SharedMemory::create("uroce-rings", bytes, want_huge)),
      guard(memory.mapping),
      holes{{0, bytes}} {}

RingMemory& RingMemory::operator=(RingMemory&& other) noexcept {
    std::swap(arena_, other.arena_);
    std::swap(offset_, other.offset_);
    std::swap(bytes_, other.bytes_);
    return *this;
}

RingMemory::~RingMemory() {
    if (!arena_) return;
    auto& holes = arena_->holes;
    const auto hole = holes.emplace(offset_, bytes_).first;
    const auto join_with_next = [&holes](auto first) {
        const auto next = std::next(first);
        if (next == holes.end() || first->first + first->second != next->first) return;
        first->second += next->second;
        holes.erase(next);
    };
    join_with_next(hole);
    if (hole != holes.begin()) join_with_next(std::prev(hole));
}

RingMemory RingArenas::allocate(std::size_t bytes) {
    bytes = abi::round_up(bytes, abi::cache_line_bytes);
    std::erase_if(arenas_, [](const auto& arena) { return arena.expired(); });
    for (const std::weak_ptr<Arena>& arena : arenas_) {
        if (RingMemory memory = cut(arena.lock(), bytes)) return memory;
    }
    const std::size_t roomy = std::min(least_arena_bytes << std::min(arenas_.size(), max_doublings),
                                       largest_shared_memory() / huge_page_bytes * huge_page_bytes);
    const std::size_t size = std::max<std::size_t>(abi::round_up(bytes, huge_page_bytes), roomy);
    const bool huge = !caller_.is_guest() && size <= max_huge_arena_bytes;
    const auto arena = std::make_shared<Arena>(++last_id_, caller_, size, huge);
    arenas_.push_back(arena);
    return cut(arena, bytes);
}

bool RingArenas::uses_hugepages() const {
    return std::any_of(arenas_.begin(), arenas_.end(), [](const std::weak_ptr<Arena>& arena) {
        return !arena.expired() && arena.lock()->memory.huge;
    });
}

}  // namespace uroce
