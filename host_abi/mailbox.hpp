// Where the NIC meets the threads of one open device that are waiting inside ibv_poll_cq.
//
// A system call that copies a short message into a program costs more than all else that happens
// to it. So while a thread attends the mailbox, the NIC leaves the bytes of short receives here as
// parcels, and that thread copies them to their buffers before its poll returns. If it has left by
// the time that they are in, or other bytes must land after them, the NIC copies them itself.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "common/os/core_mark.hpp"
#include "host_abi/limits.hpp"

namespace uroce::abi {

// A program may poll on an aligned counter at a message's end, so that word is never split.
constexpr std::uint32_t bytes_in_last_word(std::uint64_t address, std::uint32_t length) {
    return std::min(length, static_cast<std::uint32_t>((address + length - 1) % 8) + 1);
}

struct alignas(cache_line_bytes) Parcel {
    std::uint64_t address;
    std::uint32_t length;  // 0 once the NIC has copied it without the lock
    std::array<std::byte, max_carried_bytes> bytes;
};

struct Mailbox {
    static constexpr std::uint32_t capacity = 512;

    enum class Holder : std::uint32_t { nobody, program, nic };

    Parcel& parcel(std::uint32_t index) { return parcels[index % capacity]; }

    bool try_lock(Holder taker) {
        Holder free = Holder::nobody;
        return holder.compare_exchange_strong(free, taker);
    }
    void unlock() { holder.store(Holder::nobody, std::memory_order_release); }

    // A thread clears this and then loads `posted`. The NIC stores `posted` and then loads this.
    // Both are sequentially consistent, so one of them sees to the last parcel.
    alignas(cache_line_bytes) std::atomic<std::uint32_t> attended;

    alignas(cache_line_bytes) std::atomic<std::uint32_t> posted;

    // Only the holder unpacks parcels, and it advances `unpacked` once their bytes have landed.
    alignas(cache_line_bytes) std::atomic<Holder> holder;
    std::atomic<std::uint32_t> unpacked;

    // A futex, which counts the times that the NIC had completions or WRITEs to tell of. A thread
    // sets its bit in `sleepers` before it waits there, and the NIC clears both as it wakes them.
    alignas(cache_line_bytes) std::atomic<std::uint32_t> news;
    std::atomic<std::uint32_t> sleepers;
    // A lender sleeps because of DoorbellPage::busy_cores, and is woken soon even without news.
    static constexpr std::uint32_t awaiting_news = 1, lender = 2;
    // Where a thread last gave way. The NIC clears it now and then.
    std::atomic<CoreMark> poller_core;

    std::array<Parcel, capacity> parcels;
};

}  // namespace uroce::abi
