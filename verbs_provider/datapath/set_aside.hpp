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
inline bool answers(const abi::Completion& completion, abi::Arm kind) {
    return kind == abi::Arm::any || completion.solicited != 0;
}

// The QP or SRQ that a completion came from.
struct Source {
    static Source qp(std::uint32_t number) { return {false, number}; }
    static Source srq(std::uint32_t number) { return {true, number}; }
    auto operator<=>(const Source&) const = default;

    bool is_srq;
    std::uint32_t number;
};

// Entries come and go under the CQ's `poll_lock`. Any thread may ask about them.
class SetAside {
public:
    struct Entry {
        abi::Completion completion;
        abi::Release release;
    };

    bool empty() const { return empty_.load(std::memory_order_relaxed); }

    void add(const Entry& entry, bool is_announced);
    Entry take_oldest();
    // The oldest of that source, if there is any.
    std::optional<Entry> take_one_of(Source source);

    // Whether an entry has come since the CQ's last event, and is of the kind.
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
    std::set<std::pair<Source, Serial>> by_source_;
};

}  // namespace uroce::provider
