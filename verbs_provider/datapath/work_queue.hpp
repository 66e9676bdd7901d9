// The producer's side of a send, receive or shared receive ring.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "host_abi/rings.hpp"
#include "verbs_provider/datapath/queue_lock.hpp"
#include "verbs_provider/datapath/work_queue_table.hpp"
#include "verbs_provider/link/ring_arenas.hpp"

namespace uroce::provider {

// Each has cache lines of its own, since one thread may send while another posts receives.
struct alignas(abi::cache_line_bytes) WorkQueue {
    void adopt(RingArenas& arenas, const abi::RingPlace& place, std::span<const UniqueFd> fds) {
        memory = arenas.lease(place, fds);
        ring = {memory.get(), place.shape};
    }

    // As on hardware, an entry is free once its completion, or a later one, has been polled. So a
    // CQ with room for all its queues' entries cannot overrun.
    bool has_room_at(std::uint32_t index) {
        if (index != room_end) [[likely]] {
            return true;
        }
        room_end = first_in_use() + ring.capacity();
        return index != room_end;
    }

    std::uint32_t first_in_use() const {
        const std::uint32_t freed = polled.load(std::memory_order_acquire);
        return shared ? freed + ring.header().abandoned.load(std::memory_order_acquire) : freed;
    }

    // An SRQ's receives complete in any order, and to several CQs, so they are only counted.
    void note_polled(const abi::Release& release) {
        if (shared) {
            polled.fetch_add(1, std::memory_order_release);
        } else {
            polled.store(release.index + 1, std::memory_order_release);
        }
    }

    // Returns false if there was nothing to publish.
    bool publish_up_to(std::uint32_t index, std::memory_order order) {
        if (index == producer) return false;
        producer = index;
        ring.header().producer.store(index, order);
        return true;
    }

    QueueLock lock;
    std::uint32_t producer = 0;
    std::uint32_t room_end = 0;  // the first index that is not known to be free
    std::uint32_t max_sges = 0;
    abi::WorkRing ring;
    RingArenas::Lease memory;
    WorkQueueTable::Listing listing;

    // These have their own cache line, since another thread may poll.
    alignas(abi::cache_line_bytes) std::atomic<std::uint32_t> polled = 0;
    bool shared = false;
};

}  // namespace uroce::provider
