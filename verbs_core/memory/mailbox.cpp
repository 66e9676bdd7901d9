#include "verbs_core/memory/mailbox.hpp"

#include <algorithm>
#include <cstring>
#include <thread>
#include <utility>

#include "common/os/clock.hpp"

namespace uroce {
namespace {

// A thread holds the lock for microseconds, unless it loses its core or is stopped.
constexpr Time longest_wait = std::chrono::milliseconds(50);
// Time spent waiting is forgiven after this many times as long.
constexpr int forgiveness = 4;

}  // namespace

void Mailbox::post(std::uint64_t address, ByteRuns runs) {
    abi::Parcel& parcel = shared_.parcel(posted_);
    std::uint32_t length = 0;
    for (const std::span<const std::byte> run : runs) {
        std::memcpy(parcel.bytes.data() + length, run.data(), run.size());
        length += static_cast<std::uint32_t>(run.size());
    }
    parcel.address = address;
    parcel.length = length;
    shared_.posted.store(++posted_, std::memory_order_release);
}

void Mailbox::unpack_if_unattended() {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (shared_.attended.load() == 0) unpack();
}

// The program can write anything in a parcel, which then lands somewhere in its own memory.
[[gnu::noinline]] void Mailbox::unpack_waiting() {
    if (waiting() == 0) return;
    const bool locked = lock();
    const std::uint32_t first = posted_ - waiting();
    std::array<Copy, max_copies_per_call> copies;
    for (std::uint32_t next = first; next != posted_;) {
        std::size_t count = 0;
        for (; next != posted_ && count + 2 <= copies.size(); ++next) {
            abi::Parcel& parcel = shared_.parcel(next);
            const std::uint64_t address = std::atomic_ref(parcel.address).load();
            const std::uint32_t length =
                std::clamp(std::atomic_ref(parcel.length).load(), 1U, abi::max_carried_bytes);
            const std::uint32_t body = length - abi::bytes_in_last_word(address, length);
            if (body != 0) copies[count++] = {parcel.bytes.data(), address, body};
            copies[count++] = {&parcel.bytes[body], address + body, length - body, true};
        }
        // A copy fails only if its memory has gone, as when the program is ending.
        for (std::size_t done = 0; done < count; ++done)
            done += space_.write(std::span(copies).subspan(done, count - done));
    }
    known_unpacked_ = posted_;
    if (locked) {
        shared_.unpacked.store(posted_, std::memory_order_release);
        return shared_.unlock();
    }
    // The holder has been stopped. It must find nothing more to copy when it goes on, and until
    // then no other thread may return a completion for the buffer that it is writing.
    for (std::uint32_t next = first; next != posted_; ++next)
        std::atomic_ref(shared_.parcel(next).length).store(0);
}

// An index that runs backwards or past the last parcel is ignored.
std::uint32_t Mailbox::waiting() {
    const std::uint32_t claimed = shared_.unpacked.load(std::memory_order_acquire);
    if (posted_ - claimed < posted_ - known_unpacked_) known_unpacked_ = claimed;
    return posted_ - known_unpacked_;
}

// A program that holds up the link for too long, at once or bit by bit, gets no more parcels.
bool Mailbox::lock() {
    if (shared_.try_lock(abi::Mailbox::Holder::nic)) return true;
    for (Time now = monotonic_now(); forgiven_at_ - now < forgiveness * longest_wait;) {
        std::this_thread::yield();
        const Time before = std::exchange(now, monotonic_now());
        forgiven_at_ = std::max(forgiven_at_, before) + (forgiveness + 1) * (now - before);
        if (shared_.try_lock(abi::Mailbox::Holder::nic)) return true;
    }
    takes_parcels_ = false;
    return false;
}

}  // namespace uroce
