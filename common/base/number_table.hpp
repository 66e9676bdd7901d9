// Finds objects by a number that we chose for them, in one probe: a number is handed out only if
// its slot is free.
#pragma once

#include <cstdint>
#include <vector>

namespace uroce {

template <typename T>
class NumberTable {
public:
    std::uint32_t size() const { return size_; }

    T* find(std::uint32_t number) const {
        const Slot& slot = slots_[number & mask_];
        return slot.number == number ? slot.object : nullptr;
    }

    // Calls `propose` until it gives a number that can be used.
    template <typename Proposer>
    std::uint32_t insert(T& object, Proposer&& propose) {
        if (2 * ++size_ > slots_.size()) grow();
        for (;;) {
            const std::uint32_t number = propose();
            Slot& slot = slots_[number & mask_];
            if (slot.object == nullptr) {
                slot = {&object, number};
                return number;
            }
        }
    }

    void erase(std::uint32_t number) {
        slots_[number & mask_] = {};
        --size_;
    }

private:
    struct Slot {
        T* object = nullptr;
        std::uint32_t number = 0;
    };

    // Numbers that differ in their low bits still do with one bit more.
    void grow() {
        std::vector<Slot> larger(2 * slots_.size());
        mask_ = 2 * mask_ + 1;
        for (const Slot& slot : slots_) {
            if (slot.object != nullptr) larger[slot.number & mask_] = slot;
        }
        slots_.swap(larger);
    }

    std::uint32_t mask_ = 15;
    std::uint32_t size_ = 0;
    std::vector<Slot> slots_ = std::vector<Slot>(mask_ + 1);
};

}  // namespace uroce
