// What the fuzzers share: their input, and how they report a broken promise.
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <cstdio>
#include <cstdlib>
#include <span>
#include <vector>

namespace uroce::test {

class Input : public FuzzedDataProvider {
public:
    using FuzzedDataProvider::FuzzedDataProvider;

    bool has_more() { return remaining_bytes() != 0; }
    std::uint32_t below(std::size_t end) {
        return ConsumeIntegralInRange<std::uint32_t>(0, static_cast<std::uint32_t>(end - 1));
    }

    template <typename List>
    auto& one_of(List& list) {
        return list[below(std::size(list))];
    }

    // Only for types of which every bit pattern is a value.
    template <typename T>
    T any() {
        T value{};
        ConsumeData(&value, sizeof value);
        return value;
    }

    // Overwrites a few places, with any bytes or with one of `words`.
    void damage(std::span<std::byte> bytes, std::span<const std::uint32_t> words = {}) {
        for (unsigned left = bytes.empty() ? 0 : below(8); left != 0; --left) {
            const std::size_t at = below(bytes.size());
            const std::span<std::byte> word = bytes.subspan(at / 4 * 4);
            if (!words.empty() && word.size() >= 4 && ConsumeBool()) {
                std::memcpy(word.data(), &one_of(words), 4);
            } else {
                ConsumeData(&bytes[at], std::min<std::size_t>(1 + below(8), bytes.size() - at));
            }
        }
    }

    template <typename T>
    T damaged(T value, std::span<const std::uint32_t> words = {}) {
        damage(std::as_writable_bytes(std::span(&value, 1)), words);
        return value;
    }
};

inline void insist(bool holds, const char* promise) {
    if (holds) return;
    std::fprintf(stderr, "broken: %s\n", promise);
    std::abort();
}

}  // namespace uroce::test
