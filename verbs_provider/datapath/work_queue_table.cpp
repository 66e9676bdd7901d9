#include "verbs_provider/datapath/work_queue_table.hpp"

namespace uroce::provider {

WorkQueueTable::Listing WorkQueueTable::add(abi::QueueKind kind, std::uint32_t owner,
                                            WorkQueue& queue) {
    const std::uint32_t key = key_of(kind, owner);
    const std::lock_guard lock(mutex_);
    std::unique_ptr<Page>& page = pages_[key / page_entries];
    if (!page) page = std::make_unique<Page>();
    page->queues[key % page_entries] = &queue;
    ++page->listed;
    return {&queue, Unlist{this, key}};
}

void WorkQueueTable::remove(std::uint32_t key, WorkQueue* queue) {
    const std::lock_guard lock(mutex_);
    std::unique_ptr<Page>& page = pages_[key / page_entries];
    // Another thread may have been given the number already.
    page->queues[key % page_entries].compare_exchange_strong(queue, nullptr);
    if (--page->listed == 0) page.reset();
}

}  // namespace uroce::provider
