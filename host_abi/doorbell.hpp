// The page through which one open device tells one of the NIC's cores which QPs have new work.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "host_abi/mailbox.hpp"

namespace uroce::abi {

// Each QP has one bit, so the bitmap cannot overflow. The summary shares its cache line with the
// first words, which makes a doorbell cost one line for a program with few QPs.
class alignas(cache_line_bytes) DoorbellBitmap {
public:
    // This is a full fence: the producer index is visible before it, and `asleep` is read after it.
    void ring(std::uint32_t slot) {
        const std::uint32_t word = slot / word_bits;
        if (words_[word].fetch_or(bit(slot % word_bits)) == 0) {
            summary_.fetch_or(bit(word / words_per_group));
        }
    }

    bool rung() const { return summary_.load(std::memory_order_relaxed) != 0; }

    template <typename Visitor>
    void drain(Visitor&& visit_slot) {
        for (std::uint64_t groups = summary_.exchange(0); groups != 0; groups &= groups - 1) {
            const std::uint32_t first = lowest(groups) * words_per_group;
            for (std::uint32_t word = first; word != first + words_per_group; ++word) {
                if (words_[word].load() == 0) continue;
                for (std::uint64_t bits = words_[word].exchange(0); bits != 0; bits &= bits - 1) {
                    visit_slot(word * word_bits + lowest(bits));
                }
            }
        }
    }

private:
    static constexpr std::uint32_t word_bits = 64;
    static constexpr std::uint32_t word_count = max_qps / word_bits;
    static constexpr std::uint32_t words_per_group = word_count / word_bits;

    static constexpr std::uint64_t bit(std::uint32_t index) { return std::uint64_t{1} << index; }
    static constexpr std::uint32_t lowest(std::uint64_t bits) {
        return static_cast<std::uint32_t>(std::countr_zero(bits));
    }

    std::atomic<std::uint64_t> summary_;
    std::array<std::atomic<std::uint64_t>, word_count> words_;
};

// Where the NIC is polling, and the other end of its cable. Both are none while the NIC blocks.
struct alignas(std::uint64_t) BusyCores {
    bool operator==(const BusyCores&) const = default;

    CoreMark nic;
    CoreMark peer;
    bool streaming;  // frames are coming or going in bursts
};

struct DoorbellPage {
    DoorbellBitmap doorbells;

    // The NIC sets it, fences and looks at the doorbells again before it blocks.
    alignas(cache_line_bytes) std::atomic<std::uint32_t> asleep;

    // The core that the NIC has to itself, or none when pollers must take turns.
    alignas(cache_line_bytes) std::atomic<CoreMark> dedicated_core;
    // An idle poller on one of these sleeps, since a yield need not reach a thread of another
    // session.
    std::atomic<BusyCores> busy_cores;

    // Returns true if the caller must write to the wake-up eventfd.
    [[nodiscard]] bool ring(std::uint32_t slot) {
        doorbells.ring(slot);
        return asleep.load() != 0 && asleep.exchange(0) != 0;
    }

    // Whether a thread on `core` should give it up when it finds nothing to do.
    bool should_give_way(CoreMark core) const {
        const CoreMark dedicated = dedicated_core.load(std::memory_order_relaxed);
        return dedicated == CoreMark::none || dedicated == core;
    }
};

// An open device's shared memory holds a DoorbellPage for each core, and then its Mailbox.
constexpr std::size_t mailbox_offset(std::size_t cores) {
    return cores * sizeof(DoorbellPage);
}

}  // namespace uroce::abi
