// How send requests end: in success, in failure or flushed, and always in the order of posting.
#include "roce_engine/transport/qp_errors.hpp"
#include "roce_engine/transport/requester.hpp"

namespace uroce::requester {
namespace {

abi::CompletionOpcode completion_opcode(abi::WorkOpcode opcode) {
    using Work = abi::WorkOpcode;
    using Done = abi::CompletionOpcode;
    switch (opcode) {
        case Work::write:
        case Work::write_with_immediate:
            return Done::write;
        case Work::read:
            return Done::read;
        case Work::compare_swap:
            return Done::compare_swap;
        case Work::fetch_add:
            return Done::fetch_add;
        case Work::local_invalidate:
            return Done::local_invalidate;
        case Work::bind_window:
            return Done::bind_window;
        case Work::atomic_write:
            return Done::atomic_write;
        default:
            return Done::send;
    }
}

void complete_head(Core& core, QueuePair& qp, const Started& request, Status status) {
    const std::uint64_t id = qp.sends.id_at(qp.sends.head());
    qp.sends.take();
    const abi::Completion completion{.id = id,
                                     .timestamp_ns = static_cast<std::uint64_t>(core.now.count()),
                                     .length = request.length,
                                     .qpn = static_cast<std::uint32_t>(qp.number),
                                     .status = status,
                                     .opcode = completion_opcode(request.opcode())};
    core.complete({&qp, Side::requester, qp.send_cq, completion, request.signalled != 0, false});
}

}  // namespace

void advance_to(Core& core, QueuePair& qp, Psn end) {
    RequesterState& state = qp.requester;
    assert(end.since(state.unacknowledged) <= state.sent_end.since(state.unacknowledged));
    // After going back, an answer to the first attempt can overtake the second.
    if (state.next.within(state.unacknowledged, end)) {
        state.next = end;
        state.sending = qp.sends.head();
    }
    state.window.handle_progress(end.since(state.unacknowledged));
    qp.awaited_replies.handle_progress(state.unacknowledged, end);
    state.unacknowledged = end;
    state.retries_left = qp.attributes.retry_count;
    state.rnr_retries_left = qp.attributes.rnr_retry;
    state.recovering = false;
    state.waiting_for_rnr = false;
    if (state.next == end) {
        qp.timer.stop();
    } else {
        start_ack_timer(core, qp);
    }
    retire(core, qp);
    assert_invariants(qp);
    if (state.sending != state.unstarted || qp.sends.is_posted(state.unstarted)) {
        core.schedule(qp.requester_turn);
    }
}

void retire(Core& core, QueuePair& qp) {
    RequesterState& state = qp.requester;
    while (qp.sends.head() != state.unstarted) {
        const std::uint32_t head = qp.sends.head();
        const Started& request = qp.started_at(head);
        if (state.failure && state.failure->index == head) {
            complete_head(core, qp, request, state.failure->status);
            return stop_after_send_error(core, qp, state.failure->status);
        }
        if (state.unacknowledged.since(request.first()) < psns_of(qp, request)) return;
        if (awaits_data(request.opcode())) --state.reads_started;
        if (state.sending == head) ++state.sending;
        if (request.signalled == 0 && core.placement.is_settled(qp, Side::requester)) {
            qp.sends.pop();
        } else {
            complete_head(core, qp, request, Status::success);
        }
    }
    if (std::exchange(qp.attributes.draining, 0) != 0 && qp.attributes.notify_drained != 0) {
        raise_event(core, qp, abi::AsyncEventType::sq_drained);
    }
}

void fail(Core& core, QueuePair& qp, std::uint32_t index, Status status) {
    RequesterState& state = qp.requester;
    const std::uint32_t head = qp.sends.head();
    if (index - head >= state.unstarted - head) return;  // already flushed
    if (!state.failure || index - head < state.failure->index - head)
        state.failure = {{index, status}};
    retire(core, qp);
}

void flush(Core& core, QueuePair& qp) {
    if (!qp.sends) return;
    for (std::uint32_t left = qp.sends.size(); left != 0; --left) {
        complete_head(core, qp, {}, Status::flushed);
    }
    const Psn resume = qp.requester.sent_end;
    qp.requester = {qp.sends.head(), qp.sends.head(), resume, resume, resume, resume};
    qp.awaited_replies.clear();
    qp.attributes.draining = 0;
    qp.requester_turn.unlink();
    qp.timer.stop();
}

}  // namespace uroce::requester
