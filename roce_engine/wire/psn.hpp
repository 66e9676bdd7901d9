#pragma once

#include "verbs_core/numbers.hpp"

namespace uroce {

// A packet sequence number: 24 bits that wrap.
class Psn {
public:
    static constexpr std::uint32_t half_range = 1U << 23;

    constexpr Psn() = default;
    constexpr explicit Psn(std::uint32_t value) : value_(value & mask_24_bits) {}

    constexpr std::uint32_t value() const { return value_; }
    constexpr bool operator==(const Psn&) const = default;

    constexpr Psn operator+(std::uint32_t packets) const { return Psn(value_ + packets); }
    constexpr Psn operator-(std::uint32_t packets) const { return Psn(value_ - packets); }
    constexpr Psn& operator+=(std::uint32_t packets) { return *this = *this + packets; }

    // The steps forward from `earlier` to this one.
    constexpr std::uint32_t since(Psn earlier) const {
        return (value_ - earlier.value_) & mask_24_bits;
    }

    // The half of the circle behind `other` counts as before it.
    constexpr bool before(Psn other) const { return since(other) >= half_range; }

    // Whether this lies in [first, end).
    constexpr bool within(Psn first, Psn end) const { return since(first) < end.since(first); }

private:
    std::uint32_t value_ = 0;
};

}  // namespace uroce
