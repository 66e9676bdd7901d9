#include "verbs_provider/datapath/mailbox.hpp"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "common/os/clock.hpp"
#include "verbs_provider/link/flusher.hpp"
#include "verbs_provider/memory/plain_regions.hpp"

namespace uroce::provider {
namespace {

using Holder = abi::Mailbox::Holder;

// Another thread may be watching the last word, which therefore lands last and in one piece.
void copy_to_buffer(abi::Parcel& parcel) {
    auto* buffer = reinterpret_cast<std::byte*>(parcel.address);
    const std::uint32_t length = std::atomic_ref(parcel.length).load();
    const std::uint32_t body = length - abi::bytes_in_last_word(parcel.address, length);
    std::memcpy(buffer, parcel.bytes.data(), body);
    std::atomic_thread_fence(std::memory_order_release);
    std::memcpy(buffer + body, &parcel.bytes[body], length - body);
}

}  // namespace

// The parcels are for the memory of the process that opened the device, and not for a child's.
bool Mailbox::try_to_attend() {
    return regions_->is_of_this_process() &&
           shared_->attended.load(std::memory_order_relaxed) == 0 &&
           shared_->attended.exchange(1) == 0;
}

void Mailbox::unpack_waiting() {
    if (!regions_->is_of_this_process()) return;
    while (!shared_->try_lock(Holder::program)) {
        Holder nic = Holder::nic;
        if (flusher_->nic_has_gone() &&
            shared_->holder.compare_exchange_strong(nic, Holder::program))
            break;
        ::sched_yield();
    }
    const std::uint32_t end = shared_->posted.load(std::memory_order_acquire);
    for (std::uint32_t next = shared_->unpacked.load(std::memory_order_relaxed); next != end;
         ++next)
        copy_to_buffer(shared_->parcel(next));
    shared_->unpacked.store(end, std::memory_order_release);
    shared_->unlock();
}

bool Mailbox::await_news(std::uint32_t known, std::chrono::nanoseconds longest) {
    shared_->sleepers.fetch_or(abi::Mailbox::awaiting_news);
    return sleep(known, longest);
}

// Either the NIC sees the lender as it blocks, or the lender sees that it has blocked.
void Mailbox::lend_core(std::uint32_t known, std::chrono::nanoseconds longest,
                        const abi::DoorbellPage& nic) {
    shared_->sleepers.fetch_or(abi::Mailbox::lender);
    if (nic.busy_cores.load().nic != CoreMark::none && !flusher_->may_be_due())
        sleep(known, longest);
}

// This bypasses libc's sleeping, which is a cancellation point, and keeps errno.
bool Mailbox::sleep(std::uint32_t known, std::chrono::nanoseconds longest) {
    const timespec timeout = to_timespec(longest);
    const int error = errno;
    const bool timed_out = ::syscall(SYS_futex, &shared_->news, FUTEX_WAIT, known, &timeout) != 0 &&
                           errno == ETIMEDOUT;
    errno = error;
    return !timed_out;
}

}  // namespace uroce::provider
