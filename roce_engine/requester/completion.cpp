// How send requests end: in success or in failure, and always in the order of posting.
#include "roce_engine/requester/requester.hpp"

namespace uroce {
namespace {

SendSummary summary_of(const Started& request) {
    return {request.opcode(), request.length, request.signalled != 0};
}

}  // namespace

void Requester::advance_to(RoceQp& qp, Psn end) {
    RequesterState& state = qp.requester;
    assert(end.since(state.unacknowledged) <= state.sent_end.since(state.unacknowledged));
    // After going back, an answer to the first attempt can overtake the second.
    if (state.next.within(state.unacknowledged, end)) {
        state.next = end;
        state.sending = qp.sends.head();
    }
    qp.recovery.handle_progress(end.since(state.unacknowledged), qp.attributes);
    state.awaited_replies.handle_progress(state.unacknowledged, end);
    state.unacknowledged = end;
    state.probe = RequesterState::Probe::none;
    if (state.offer.tries_left != 0) [[unlikely]]
        note_answer_without_report(qp);
    if (state.next == end) {
        state.timer.stop();
    } else {
        start_ack_timer(qp);
    }
    retire(qp);
    assert_invariants(qp);
    if (state.sending != state.unstarted || qp.sends.is_posted(state.unstarted)) {
        scheduler_.schedule(state.turn);
    }
}

[[gnu::noinline]] void Requester::retire(RoceQp& qp) {
    RequesterState& state = qp.requester;
    while (qp.sends.head() != state.unstarted) {
        const std::uint32_t head = qp.sends.head();
        const Started& request = state.started_at(head);
        if (state.failure && state.failure->index == head) {
            verbs_.complete_send(qp, summary_of(request), state.failure->status);
            return verbs_.stop_after_send_error(qp, state.failure->status);
        }
        if (state.unacknowledged.since(request.first()) < psns_of(qp, request)) return;
        if (awaits_data(request.opcode())) --state.reads_started;
        if (state.sending == head) ++state.sending;
        verbs_.complete_send(qp, summary_of(request), Status::success);
    }
    verbs_.note_drained(qp);
}

[[gnu::noinline]] void Requester::fail(RoceQp& qp, std::uint32_t index, Status status) {
    RequesterState& state = qp.requester;
    const std::uint32_t head = qp.sends.head();
    if (index - head >= state.unstarted - head) return;  // already flushed
    if (!state.failure || index - head < state.failure->index - head)
        state.failure = {{index, status}};
    retire(qp);
}

}  // namespace uroce
