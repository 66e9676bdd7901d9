// The program's end of an open device's mailbox. See host_abi/mailbox.hpp.
#pragma once

#include <chrono>

#include "host_abi/doorbell.hpp"

namespace uroce::provider {

class Flusher;
class PlainRegions;

class Mailbox {
public:
    Mailbox() = default;
    Mailbox(abi::Mailbox& shared, const PlainRegions& regions, const Flusher& flusher)
        : shared_(&shared), regions_(&regions), flusher_(&flusher) {}

    // Runs `wait` as the thread that attends the mailbox, unless another does already.
    template <typename Wait>
    void attend(Wait&& wait) {
        const bool attends = try_to_attend();
        wait();
        if (!attends) return;
        shared_->attended.store(0);
        unpack();
    }

    // Returns once the bytes of every parcel that has been posted are in their buffers. It may be
    // called from inside an allocator.
    void unpack() {
        if (shared_->posted.load() != shared_->unpacked.load(std::memory_order_acquire))
            unpack_waiting();
    }

    std::uint32_t news() const { return shared_->news.load(); }
    // Sleeps until there is more news than `known`. False if the time ran out first.
    bool await_news(std::uint32_t known, std::chrono::nanoseconds longest);
    // The same, but only for as long as the NIC is polling.
    void lend_core(std::uint32_t known, std::chrono::nanoseconds longest,
                   const abi::DoorbellPage& nic);

    void note_poller_on(CoreMark core) {
        if (shared_->poller_core.load(std::memory_order_relaxed) != core)
            shared_->poller_core.store(core, std::memory_order_relaxed);
    }

private:
    bool sleep(std::uint32_t known, std::chrono::nanoseconds longest);
    bool try_to_attend();
    void unpack_waiting();

    abi::Mailbox* shared_ = nullptr;
    const PlainRegions* regions_ = nullptr;
    const Flusher* flusher_ = nullptr;
};

}  // namespace uroce::provider
