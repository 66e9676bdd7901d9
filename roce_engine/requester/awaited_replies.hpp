// The requests in flight that each take one of the peer's responder resources: pieces of READs,
// atomics and atomic writes.
//
// A responder may answer a duplicate only if it lies within one request that it has saved. So a
// retry must end where its first attempt did, whatever has happened to the window since.
#pragma once

#include "common/base/fixed_queue.hpp"
#include "roce_engine/wire/psn.hpp"

namespace uroce {

class AwaitedReplies {
public:
    void reserve(std::uint32_t requests) { ends_.reserve(requests); }
    void clear() { ends_.clear(); }
    std::uint32_t size() const { return ends_.size(); }

    // `end` is the PSN after the request's last.
    void add(Psn end) { ends_.push_back(end); }

    // The PSNs from `first` up to `end` have just been answered.
    void handle_progress(Psn first, Psn end) {
        while (!ends_.empty() && (ends_.front() - 1).within(first, end)) ends_.pop_front();
    }

    // The PSNs from `psn` to the end of the request that has it.
    std::uint32_t rest_from(Psn psn) {
        std::uint32_t i = 0;
        while (!psn.before(ends_[i])) ++i;
        return ends_[i].since(psn);
    }

private:
    FixedQueue<Psn> ends_;  // in PSN order
};

}  // namespace uroce
