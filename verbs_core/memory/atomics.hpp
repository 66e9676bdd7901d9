// Compare-and-swap, fetch-and-add and atomic write, on a word of a program's memory.
#pragma once

#include <optional>

#include "verbs_core/counters.hpp"
#include "verbs_core/memory/region.hpp"

namespace uroce {

inline constexpr std::uint32_t atomic_word_bytes = 8;

struct AtomicOperation {
    abi::WorkOpcode opcode;
    std::uint64_t operand;
    std::uint64_t compare;
};

// Returns what the aligned word held, or nothing on a fault. The caller holds the memory lock.
std::optional<std::uint64_t> apply(const AtomicOperation& operation, const Piece& word,
                                   VerbsCounters& counters);

}  // namespace uroce
