// Completions that were taken out of a CQ's ring, so that one QP's can be removed from among them
// at a cost that does not grow with the others'. They are polled before those in the ring.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "host_abi/rings.hpp"

namespace uroce::provider {

// Whether a CQ that is armed in this way sends an event for the completion.
inline bool raises_event(const abi::Completion& completion, abi::Arm kind) {
    return kind == abi::Arm::any || completion.solicited != 0;
}

// The QP or SRQ that a completion came from.
struct CompletionSource {
    static CompletionSource qp(std::uint32_t number) { return {false, number}; }
    static CompletionSource srq(std::uint32_t number) { return {true, number}; }
    auto operator<=>(const CompletionSource&) const = default;

    bool is_srq;
    std::uint32_t number;
};

// Entries are added and taken under the CQ's `poll_lock`. Any thread may call the other members.
class SetAside {
public:
    struct Entry {
        abi::Completion completion;
        abi::Release release;
    };

    bool empty() const { return empty_.load(std::memory_order_relaxed); }

    void add(const Entry& entry, bool is_announced);
    Entry take_oldest();
    // Takes the oldest entry of that source, if it has any.
    std::optional<Entry> take_one_of(CompletionSource source);

    // Whether an entry that came after the CQ's last event would raise one under this arming.
    bool has_unannounced(abi::Arm kind) const;
    void mark_announced();

private:
    using Serial = std::uint64_t;

    Entry take(Serial serial);

    std::atomic<bool> empty_ = true;
    mutable std::mutex mutex_;
    Serial last_ = 0;
    Serial last_announced_ = 0;
    std::map<Serial, Entry> entries_;
    std::set<std::pair<CompletionSource, Serial>> by_source_;
};

}  // namespace uroce::provider
