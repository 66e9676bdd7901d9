// The NIC's end of a completion ring.
#pragma once

#include "common/base/core_lock.hpp"
#include "host_abi/rings.hpp"
#include "verbs_core/memory/mailbox.hpp"
#include "verbs_core/queues/observer.hpp"

namespace uroce {

class CompletionQueue {
public:
    // Without a channel nobody can wait for an event, so none is sent.
    CompletionQueue(abi::CompletionRing ring, Observer& observer, bool has_channel,
                    Mailbox* mailbox = nullptr)
        : ring_(ring), observer_(observer), mailbox_(mailbox), has_channel_(has_channel) {}

    bool has_channel() const { return has_channel_; }
    void add_users(CoreSet cores) { lock_.add_users(cores); }

    // False once the ring has overrun, which is final. Otherwise `carry_out` has been called.
    template <typename CarryOut>
    bool push(const abi::Completion& completion, bool solicited, const abi::Release& release,
              CarryOut&& carry_out) {
        const CoreGuard guard(lock_);
        if (producer_ - known_consumer_ >= ring_.capacity() && !find_room()) return false;
        armed_before_entry_ |=
            has_channel_ && ring_.header().arm.load(std::memory_order_relaxed) != abi::Arm::none;
        abi::CompletionEntry& entry = abi::completion_at(ring_, producer_);
        entry.completion = completion;
        solicited |= completion.status != abi::CompletionStatus::success;
        entry.completion.solicited = solicited;
        entry.release = release;
        entry.prepared.store(++producer_, std::memory_order_release);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        carry_out();
        entry.sequence.store(producer_, std::memory_order_release);
        solicited_ |= solicited;
        if (mailbox_ != nullptr) mailbox_->note_news();
        return true;
    }

    // Sends the event that the program asked for, if the new entries are of the kind.
    void notify();

    // Sends it for an entry that came before the request. From any thread.
    void notify_of_earlier_entry();

    std::uint32_t unpolled() const;

    // `ring` is zeroed and has room for the unpolled entries.
    void move_to(abi::CompletionRing ring);

private:
    bool find_room();
    bool take_arming();

    abi::CompletionRing ring_;
    Observer& observer_;
    Mailbox* mailbox_;
    CoreLock lock_;
    std::uint32_t producer_ = 0;
    std::uint32_t known_consumer_ = 0;
    bool has_channel_;
    bool solicited_ = false;
    bool armed_before_entry_ = false;
    bool overrun_ = false;
};

}  // namespace uroce
