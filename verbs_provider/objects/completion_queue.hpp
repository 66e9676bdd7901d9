// Creating, resizing and destroying completion queues. Reading them is in polling.hpp.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>

#include "verbs_provider/datapath/queue_lock.hpp"
#include "verbs_provider/datapath/set_aside.hpp"
#include "verbs_provider/datapath/work_queue.hpp"
#include "verbs_provider/objects/context.hpp"
#include "verbs_provider/objects/use_count.hpp"

namespace uroce::provider {

struct CompletionQueue : ibv_cq_ex {
    // Returns null until the NIC has written the entry.
    abi::CompletionEntry* written(std::uint32_t index) const {
        abi::CompletionEntry& entry = abi::completion_at(ring, index);
        return entry.sequence.load(std::memory_order_acquire) == index + 1 ? &entry : nullptr;
    }

    // Asks for an event. Returns true if one is due at once, for a completion that is here already.
    bool arm(abi::Arm kind);
    // Notes that the program is getting an event, which covers all the entries that are there.
    void mark_announced();

    // Gives the oldest entry back to the NIC.
    void consume() { ring.header().consumer.store(++consumer, std::memory_order_release); }

    // Frees a work queue's entry, once its completion has been polled or discarded.
    void free_slot(const abi::Release& release) const {
        if (WorkQueue* queue = work_queues->find(release.kind, release.owner)) {
            queue->note_polled(release);
        }
    }

    // Removes the unpolled completions of a QP that was reset or destroyed, or of an XRC SRQ.
    void discard(CompletionSource source);

    // These two need `arm_lock`. "Unannounced" means neither polled nor covered by an event.
    std::uint32_t first_unannounced() const;
    bool has_unannounced(abi::Arm kind) const;

    QueueLock poll_lock;
    QueueLock arm_lock;  // not `poll_lock`, as a program may arm before its ibv_end_poll
    std::uint16_t lid;
    std::uint32_t consumer;
    std::uint32_t announced;
    std::uint32_t events_to_come;  // asked for, and not yet read from the channel
    abi::CompletionRing ring;
    const WorkQueueTable* work_queues;
    SetAside set_aside;  // completions older than those in the ring
    const abi::DoorbellPage* doorbell_page;
    Flusher* flusher;
    Mailbox* mailbox;
    std::atomic<bool> awaits_event;

    // These are valid between ibv_start_poll and ibv_end_poll.
    std::atomic<pthread_t> poller;
    abi::Completion current;

    RingArenas::Lease memory;
    UseCount feeders;  // the QPs and XRC SRQs that complete to it
    Use channel_use;
    Use domain_use;
};

inline CompletionQueue& ours(ibv_cq_ex* cq) {
    return *static_cast<CompletionQueue*>(cq);
}

inline CompletionQueue& ours(ibv_cq* cq) {
    return ours(reinterpret_cast<ibv_cq_ex*>(cq));
}

ibv_cq* create_cq(ibv_context* context, int entries, void* cq_context, ibv_comp_channel* channel,
                  int vector);
ibv_cq_ex* create_extended_cq(ibv_context* context, ibv_cq_init_attr_ex* attributes);
void resize_cq(ibv_cq* cq, int entries);
void destroy_cq(ibv_cq* cq);

}  // namespace uroce::provider
