// Copies of frames that wait for a time, first in and first out.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "common/base/time.hpp"
#include "common/net/frame.hpp"
#include "roce_engine/wire/layout.hpp"

namespace uroce {

using FrameBuffer = std::array<std::byte, wire::max_frame_bytes>;

// Only a frame that is not RoCE can be too long, and it is cut.
inline Frame copy_of(const Frame& frame, std::byte* buffer) {
    const std::uint32_t length = std::min(frame.length, wire::max_frame_bytes);
    std::memcpy(buffer, frame.data, length);
    return {.data = buffer, .length = length, .priority = frame.priority};
}

class HeldFrames {
public:
    // The slots are left unwritten, so that they take no memory until they are used.
    explicit HeldFrames(std::size_t capacity)
        : slots_(std::make_unique_for_overwrite<Slots>(capacity)), capacity_(capacity) {}

    bool empty() const { return pushed_ == popped_; }
    Time next_due() const { return empty() ? never : Time(slots_[popped_ % capacity_].due_ns); }

    // False if there is no room.
    bool push(const Frame& frame, Time due) {
        if (pushed_ - popped_ == capacity_) return false;
        Slot& slot = slots_[pushed_++ % capacity_];
        slot.due_ns = due.count();
        slot.length = copy_of(frame, slot.bytes.data()).length;
        return true;
    }

    // Its bytes stay until pushes have gone round to its slot.
    Frame pop() {
        Slot& slot = slots_[popped_++ % capacity_];
        return {slot.bytes.data(), slot.length};
    }

    void make_all_due() {
        for (std::size_t i = popped_; i != pushed_; ++i) slots_[i % capacity_].due_ns = 0;
    }

private:
    struct Slot {
        Time::rep due_ns;
        std::uint32_t length;
        FrameBuffer bytes;
    };
    using Slots = Slot[];  // NOLINT(modernize-avoid-c-arrays): a vector would write to them all

    std::unique_ptr<Slots> slots_;
    std::size_t capacity_;
    std::size_t pushed_ = 0;
    std::size_t popped_ = 0;
};

}  // namespace uroce
