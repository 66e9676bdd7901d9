#include "verbs_core/queues/completion_queue.hpp"

#include <utility>

namespace uroce {

[[gnu::noinline]] void CompletionQueue::notify() {
    if (take_arming()) observer_.on_completion();
}

void CompletionQueue::notify_of_earlier_entry() {
    if (has_channel_ && ring_.header().arm.exchange(abi::Arm::none) != abi::Arm::none) {
        observer_.on_completion();
    }
}

bool CompletionQueue::take_arming() {
    const CoreGuard guard(lock_);
    // The program arms, fences and polls. Either it sees the entries or we see the arming.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    const abi::Arm needed = std::exchange(solicited_, false) ? abi::Arm::solicited : abi::Arm::any;
    std::atomic<abi::Arm>& arm = ring_.header().arm;
    // Programs count events, so one that was asked for in time is sent even if the entry has been
    // polled meanwhile. A request that came after the polling waits for the next entry.
    const bool asked_in_time = std::exchange(armed_before_entry_, false);
    return arm.load() >= needed && (asked_in_time || unpolled() != 0) &&
           arm.exchange(abi::Arm::none) != abi::Arm::none;
}

std::uint32_t CompletionQueue::unpolled() const {
    return std::min(producer_ - ring_.header().consumer.load(std::memory_order_acquire),
                    ring_.capacity());
}

void CompletionQueue::move_to(abi::CompletionRing ring) {
    const std::uint32_t consumer = producer_ - std::min(unpolled(), ring.capacity());
    for (std::uint32_t index = consumer; index != consumer + ring.capacity(); ++index) {
        abi::CompletionEntry& entry = abi::completion_at(ring, index);
        if (index - consumer < producer_ - consumer) {
            entry.completion = abi::completion_at(ring_, index).completion;
            entry.release = abi::completion_at(ring_, index).release;
            entry.sequence = entry.prepared = index + 1;
        } else if (index + 1 == 0) {
            // As the indices wrap, a zeroed entry would look filled.
            entry.sequence = entry.prepared = index;
        }
    }
    ring.header().consumer = consumer;
    ring.header().arm = ring_.header().arm.load();
    ring_ = ring;
    known_consumer_ = overrun_ ? producer_ - ring_.capacity() : consumer;
}

[[gnu::noinline]] bool CompletionQueue::find_room() {
    if (overrun_) return false;
    known_consumer_ = producer_ - unpolled();
    if (producer_ - known_consumer_ < ring_.capacity()) return true;
    overrun_ = true;
    observer_.on_event(abi::AsyncEventType::cq_error);
    return false;
}

}  // namespace uroce
