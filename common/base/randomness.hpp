// Numbers that a stranger must not guess. They replay from a seed in tests and simulations. A real
// link brings a source of its own, since a seeded generator can be told from what it has given.
#pragma once

#include <cstdint>
#include <random>

namespace uroce {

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

}  // namespace uroce
