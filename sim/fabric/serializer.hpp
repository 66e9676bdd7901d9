// The time that frames take on a wire.
#pragma once

#include <algorithm>

#include "common/base/time.hpp"
#include "roce_engine/wire/layout.hpp"

namespace uroce::sim {

// It carries fractions of a nanosecond from frame to frame, so a busy wire has exactly its rate.
class Serializer {
public:
    explicit Serializer(double bits_per_second)
        : bits_per_second_(static_cast<std::uint64_t>(bits_per_second)) {}

    Time free_at() const { return free_at_; }

    // Begins a frame at `now`, or after the one before. Returns when it ends.
    Time send(std::size_t frame_bytes, Time now) {
        const std::uint64_t bits = 8 * wire::bytes_on_wire(static_cast<std::uint32_t>(frame_bytes));
        const std::uint64_t owed = bits * std::nano::den + (now > free_at_ ? 0 : remainder_);
        free_at_ = std::max(free_at_, now) + Time(owed / bits_per_second_);
        remainder_ = owed % bits_per_second_;
        return free_at_;
    }

private:
    std::uint64_t bits_per_second_;
    std::uint64_t remainder_ = 0;
    Time free_at_{};
};

}  // namespace uroce::sim
