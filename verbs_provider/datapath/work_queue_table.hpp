// Finds the work queue that a completion belongs to, with no lock and at any number of queues.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>

#include "host_abi/rings.hpp"

namespace uroce::provider {

struct WorkQueue;

// A queue stays listed until no CQ holds a completion of it, so no poller meets a change to the
// page that it reads.
class WorkQueueTable {
    struct Unlist {
        WorkQueueTable* table;
        std::uint32_t key;
        void operator()(WorkQueue* queue) const { table->remove(key, queue); }
    };

public:
    using Listing = std::unique_ptr<WorkQueue, Unlist>;

    // `owner` is the number of the QP or SRQ.
    [[nodiscard]] Listing add(abi::QueueKind kind, std::uint32_t owner, WorkQueue& queue);

    WorkQueue* find(abi::QueueKind kind, std::uint32_t owner) const {
        const std::uint32_t key = key_of(kind, owner);
        const Page* page = pages_[key / page_entries].get();
        return page != nullptr ? page->queues[key % page_entries].load(std::memory_order_relaxed)
                               : nullptr;
    }

private:
    static constexpr std::uint32_t key_count = 1U << 26;
    static constexpr std::uint32_t page_entries = 1U << 13;

    struct Page {
        std::array<std::atomic<WorkQueue*>, page_entries> queues;
        std::uint32_t listed;
    };

    static std::uint32_t key_of(abi::QueueKind kind, std::uint32_t owner) {
        return (owner << 2 | static_cast<std::uint32_t>(kind)) % key_count;
    }

    void remove(std::uint32_t key, WorkQueue* queue);

    std::mutex mutex_;
    std::array<std::unique_ptr<Page>, key_count / page_entries> pages_;
};

}  // namespace uroce::provider
