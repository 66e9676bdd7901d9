// Seeded choices. The standard distributions differ between libraries, so a seed would not replay.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

#include "common/base/time.hpp"

namespace uroce {

class Random {
public:
    explicit Random(std::uint64_t seed) : bits_(seed) {}

    std::uint64_t bits() { return bits_(); }
    std::uint32_t below(std::uint64_t end) { return static_cast<std::uint32_t>(bits() % end); }
    std::uint32_t between(std::uint32_t least, std::uint32_t most) {
        return least + below(std::uint64_t{most} - least + 1);
    }
    Time up_to(Time most) { return Time(bits() % (most.count() + 1)); }
    bool chance(double fraction) {
        return fraction > 0 && static_cast<double>(bits() >> 11) * 0x1p-53 < fraction;
    }

    template <typename T>
    T one_of(std::initializer_list<T> choices) {
        return choices.begin()[below(choices.size())];
    }

private:
    std::mt19937_64 bits_;
};

}  // namespace uroce
