#include "verbs_core/memory/atomics.hpp"

namespace uroce {
namespace {

std::uint64_t apply(const AtomicOperation& operation, std::uint64_t& word) {
    const std::atomic_ref<std::uint64_t> target(word);
    if (operation.opcode == abi::WorkOpcode::fetch_add) return target.fetch_add(operation.operand);
    if (operation.opcode == abi::WorkOpcode::atomic_write)
        return target.exchange(operation.operand);
    std::uint64_t original = operation.compare;
    target.compare_exchange_strong(original, operation.operand);
    return original;
}

}  // namespace

std::optional<std::uint64_t> apply(const AtomicOperation& operation, const Piece& word,
                                   VerbsCounters& counters) {
    if (word.span != nullptr && word.length == atomic_word_bytes) {
        const std::uint64_t original =
            apply(operation, *reinterpret_cast<std::uint64_t*>(word.mapped));
        if (word.span->intact()) {
            counters.bytes_mapped += atomic_word_bytes;
            return original;
        }
    }
    // This is atomic only among the NIC's own operations, which is all that IBV_ATOMIC_HCA
    // promises.
    std::uint64_t value = 0;
    const Copy copy{reinterpret_cast<std::byte*>(&value), word.address, atomic_word_bytes};
    if (word.space->read({&copy, 1}) != 1) return std::nullopt;
    const std::uint64_t original = apply(operation, value);
    if (value != original && word.space->write({&copy, 1}) != 1) return std::nullopt;
    counters.bytes_copied += atomic_word_bytes;
    return original;
}

}  // namespace uroce
