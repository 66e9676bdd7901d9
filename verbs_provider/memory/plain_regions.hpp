// An open device's plain regions, by key, for posting to find with no lock.
//
// A plain region is private, anonymous memory that peers and work requests name by its own
// addresses, and of which no part has been unmapped or protected. The provider can copy its bytes
// with no risk of a fault, and so spare the NIC a system call.
#pragma once

#include <array>
#include <atomic>

#include "common/os/mapping.hpp"
#include "common/os/memory_map.hpp"

namespace uroce::provider {

class PlainRegions {
public:
    PlainRegions();

    // A region that finds no room is left out, and the NIC reads it as it does any other.
    void add(std::uint32_t key, AddressRange range);
    // It may be called from inside an allocator.
    void remove(std::uint32_t key);

    bool holds(std::uint32_t key, std::uint64_t address, std::uint32_t length) const {
        const Slot* slot = find(key);
        if (slot == nullptr) return false;
        const std::uint64_t offset = address - slot->start.load(std::memory_order_relaxed);
        const std::uint64_t size = slot->size.load(std::memory_order_relaxed);
        return offset <= size && length <= size - offset;
    }

    // A forked child finds the table zeroed: the NIC still reaches its parent's memory.
    bool is_of_this_process() const { return table().is_of_this_process; }

private:
    // No region has such a key.
    static constexpr std::uint32_t vacant = 0, being_filled = 1;
    static constexpr std::uint32_t slot_count = 4096, slots_per_key = 4;

    struct Slot {
        std::atomic<std::uint32_t> key;
        std::atomic<std::uint64_t> start;
        std::atomic<std::uint64_t> size;
    };
    struct Table {
        bool is_of_this_process;
        std::array<Slot, slot_count> slots;
    };

    Table& table() const { return *reinterpret_cast<Table*>(memory_.data()); }
    Slot& slot_for(std::uint32_t key, std::uint32_t choice) const {
        return table().slots[(key + choice) % slot_count];
    }
    Slot* find(std::uint32_t key) const {
        for (std::uint32_t choice = 0; choice != slots_per_key && key > being_filled; ++choice) {
            Slot& slot = slot_for(key, choice);
            if (slot.key.load(std::memory_order_acquire) == key) return &slot;
        }
        return nullptr;
    }

    Mapping memory_;
};

}  // namespace uroce::provider
