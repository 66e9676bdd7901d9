#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

#include "common/base/time.hpp"

namespace uroce {

// Numbers that a stranger must not guess. They replay from a seed in tests and simulations. A real
// link brings a source of its own, since a seeded generator can be told from what it has given.
class Randomness {
public:
    using Source = std::uint64_t (*)();

    explicit Randomness(std::uint64_t seed, Source source = nullptr)
        : source_(source), seeded_(seed) {}

    std::uint64_t operator()() { return source_ != nullptr ? source_() : seeded_(); }

private:
    Source source_;
    std::mt19937_64 seeded_;
};

// Seeded choices. The standard distributions differ between libraries, so a seed would not replay.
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
