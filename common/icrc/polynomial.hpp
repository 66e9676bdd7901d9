// Arithmetic modulo the CRC's polynomial. Values are bit-reflected, so x^0 is the top bit.
#pragma once

#include <cstddef>
#include <cstdint>

namespace uroce::wire {

inline constexpr std::uint32_t one = 0x80000000, polynomial = 0xedb88320;

constexpr std::uint32_t times_x_to(std::uint32_t value, std::size_t power) {
    for (; power != 0; --power) value = (value >> 1) ^ ((value & 1) != 0 ? polynomial : 0);
    return value;
}

constexpr std::uint32_t over_x_to(std::uint32_t value, std::size_t power) {
    for (; power != 0; --power)
        value = (value & one) != 0 ? (value ^ polynomial) << 1 | 1 : value << 1;
    return value;
}

constexpr std::uint32_t product_of(std::uint32_t left, std::uint32_t right) {
    std::uint32_t product = 0;
    for (; left != 0; left <<= 1, right = times_x_to(right, 1))
        product ^= (left & one) != 0 ? right : 0;
    return product;
}

}  // namespace uroce::wire
