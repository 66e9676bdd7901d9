// How a requester offers selective repeat, and changes over once its peer has accepted.
#include "roce_engine/requester/requester.hpp"

namespace uroce {
namespace {

// An offer or its answer may be lost. Any other peer sees no more duplicates than this.
constexpr std::uint8_t most_offers = 6;

}  // namespace

void Requester::begin(RoceQp& qp, Psn first) const {
    RequesterState& state = qp.requester;
    state.begin_at(first);
    if (!config_.is_selective() || !qp.is_reliable()) return;
    state.agreement = Agreement::offering;
    state.offer = {
        .is_due = true, .tries_left = most_offers, .first_psn = first, .sent_before = first};
}

[[gnu::noinline]] void Requester::send_offer(RoceQp& qp, const SendWork& work) {
    send_empty_duplicate(qp, work, wire::offer);
    qp.requester.offer.is_due = false;
    qp.requester.offer.sent_before = qp.requester.next;
}

// A peer that accepts says so before it acknowledges the packet behind the offer.
[[gnu::noinline]] void Requester::note_answer_without_report(RoceQp& qp) {
    RequesterState& state = qp.requester;
    if (!state.offer.is_due && state.offer.sent_before.before(state.unacknowledged))
        state.offer.is_due = --state.offer.tries_left != 0;
}

void Requester::accept_agreement(RoceQp& qp, const wire::Report& report) {
    qp.requester.agreement = Agreement::draining;
    qp.requester.offer = {};
    qp.requester.span = std::min(qp.selective->span, report.span);
}

// With nothing outstanding, no packet is ever under both kinds of recovery.
void Requester::turn_selective(RoceQp& qp) {
    RequesterState& state = qp.requester;
    assert(state.unacknowledged == state.sent_end);
    state.agreement = Agreement::selective;
    state.awaited_replies.reserve(abi::max_reads_in_flight);
    qp.recovery = {};
    qp.recovery.handle_progress(0, qp.attributes);
    qp.selective->requester.executed = state.unacknowledged;
}

}  // namespace uroce
