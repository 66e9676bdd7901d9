// A program's memory, for the parts of it that the NIC has not mapped.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace uroce {

struct Copy {
    std::byte* local;  // in a frame
    std::uint64_t remote;
    std::uint32_t length;
    // None of its bytes lands before all those of the copies before it. Others may be joined with
    // their neighbours into one copy, which can store in any order.
    bool in_order = false;
};

// Both calls work in order and stop at the first fault. They return how many copies were whole.
class AddressSpace {
public:
    virtual ~AddressSpace() = default;
    virtual std::size_t read(std::span<const Copy> copies) = 0;
    virtual std::size_t write(std::span<const Copy> copies) = 0;
};

inline constexpr std::size_t max_copies_per_call = 256;

}  // namespace uroce
