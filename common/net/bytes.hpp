// Unaligned loads and stores in network byte order.
#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace uroce::wire {

static_assert(std::endian::native == std::endian::little);

template <typename T>
T load(const std::byte* at) {
    T value;
    std::memcpy(&value, at, sizeof value);
    return value;
}

template <typename T>
void store(std::byte* at, const T& value) {
    std::memcpy(at, &value, sizeof value);
}

template <std::unsigned_integral T>
constexpr T swap_bytes(T value) {
    return static_cast<T>(__builtin_bswap64(value) >> (64 - 8 * sizeof(T)));
}
constexpr std::uint16_t swap_bytes(std::uint16_t value) {
    return __builtin_bswap16(value);
}
constexpr std::uint32_t swap_bytes(std::uint32_t value) {
    return __builtin_bswap32(value);
}

template <std::unsigned_integral T>
T load_be(const std::byte* at) {
    return swap_bytes(load<T>(at));
}

template <std::unsigned_integral T>
void store_be(std::byte* at, T value) {
    store(at, swap_bytes(value));
}

// The Internet checksum's sum of a whole number of 32-bit words, in memory order.
inline std::uint64_t sum_words(const std::byte* at, std::size_t bytes) {
    std::uint64_t sum = 0;
    for (std::size_t i = 0; i < bytes; i += 4) sum += load<std::uint32_t>(at + i);
    return sum;
}

// Store the result as it is. It is 0 for a sum that included a correct checksum.
constexpr std::uint16_t finish_checksum(std::uint64_t sum) {
    sum = (sum & 0xffffffff) + (sum >> 32);
    for (int fold = 0; fold < 3; ++fold) sum = (sum & 0xffff) + (sum >> 16);
    return static_cast<std::uint16_t>(~sum);
}

}  // namespace uroce::wire
