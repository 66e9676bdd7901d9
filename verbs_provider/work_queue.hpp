// The producer's side of a send, receive or shared receive ring.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "host_abi/rings.hpp"
#include "verbs_provider/queue_lock.hpp"
#include "verbs_provider/ring_arenas.hpp"

namespace uroce::provider {

// On a cache line of its own, since one thread may send while another posts receives.
struct alignas(abi::cache_line_bytes) WorkQueue {
    void adopt(RingArenas& arenas, const abi::RingPlace& place, std::span<const UniqueFd> fds) {
        memory = arenas.lease(place, fds);
        ring = {memory.get(), place.shape};
        room_end = producer;
    }

    // The NIC's index lies on a line that the NIC writes, so it is read only as room runs out.
    bool has_room_at(std::uint32_t index) {
        if (index != room_end) [[likely]] {
            return true;
        }
        room_end = ring.header().consumer.load(std::memory_order_acquire) + ring.capacity();
        return index != room_end;
    }

    // False if there was nothing to publish.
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
};

}  // namespace uroce::provider
