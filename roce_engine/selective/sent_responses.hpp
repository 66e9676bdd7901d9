// What a responder remembers of its responses, until its peer has them.
//
// A lost READ response is read from memory again, after those of later READs. A program could tell
// only if the memory had changed, so each response's ICRC is kept to find that out.
#pragma once

#include <algorithm>
#include <deque>

#include "host_abi/limits.hpp"
#include "roce_engine/responder/state.hpp"

namespace uroce {

class SentResponses {
public:
    const std::deque<Reply>& replies() const { return replies_; }
    // Only a peer that does not report, or asks for more than it may, gets this far.
    bool is_full(std::uint32_t span) const {
        return sums_.size() >= span || replies_.size() > std::size_t{2} * abi::max_reads_in_flight;
    }

    // Its `sent_packets` has just risen.
    void note_sent(const Reply& reply) {
        if (!replies_.empty() && replies_.back().first == reply.first) replies_.pop_back();
        replies_.push_back(reply);
    }

    // The reply that sends this response next. There is none if the peer has contradicted itself.
    std::optional<Reply> repeat_from(Psn psn) const {
        const auto found = std::ranges::find_if(
            replies_, [psn](const Reply& sent) { return psn.within(sent.first, sent.next()); });
        if (found == replies_.end()) return std::nullopt;
        Reply reply = *found;
        reply.sent_packets = psn.since(reply.first);
        reply.duplicate = true;
        return reply;
    }

    // False if this response has been sent before, with other bytes.
    bool note_icrc(Psn psn, std::uint32_t icrc) {
        if (sums_.empty() || sums_.back().psn.before(psn)) {
            sums_.push_back({psn, icrc});
            return true;
        }
        const auto first = std::ranges::partition_point(
            sums_, [psn](const Sum& sum) { return sum.psn.before(psn); });
        return first != sums_.end() && first->psn == psn && first->icrc == icrc;
    }

    // Forgets the ICRCs, and calls `visit(first, packets)` for the responses that are remembered.
    template <typename Visitor>
    void restart(Visitor visit) {
        sums_.clear();
        for (const Reply& reply : replies_) {
            const bool has_begun = received_ && received_->within(reply.first, reply.next());
            const Psn first = has_begun ? *received_ : reply.first;
            visit(first, reply.next().since(first));
        }
    }

    void forget_before(Psn end) {
        received_ = end;
        while (!replies_.empty() && !end.before(replies_.front().next())) replies_.pop_front();
        while (!sums_.empty() && sums_.front().psn.before(end)) sums_.pop_front();
    }

private:
    struct Sum {
        Psn psn;
        std::uint32_t icrc;
    };

    std::deque<Reply> replies_;  // each as far as it has been sent
    std::deque<Sum> sums_;
    std::optional<Psn> received_;
};

}  // namespace uroce
