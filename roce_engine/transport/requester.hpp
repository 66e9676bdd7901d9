// The side of a QP that sends requests.
#pragma once

#include "roce_engine/transport/core.hpp"

namespace uroce::requester {

// requester_send.cpp

// Adds up to `packets` to the burst, and schedules another turn if there are more.
void take_turn(Core& core, QueuePair& qp, std::uint32_t packets);

// requester_responses.cpp

void handle_response(Core& core, QueuePair& qp, const wire::Packet& packet);

// requester_retry.cpp

void handle_nak(Core& core, QueuePair& qp, std::uint8_t syndrome);
// A response has passed a READ or an atomic that is still unanswered.
void handle_implied_nak(Core& core, QueuePair& qp);
void handle_timeout(Core& core, QueuePair& qp);
void start_ack_timer(Core& core, QueuePair& qp);

// requester_completion.cpp

// Takes all before `end` as acknowledged, and completes the requests that this finishes.
void advance_to(Core& core, QueuePair& qp, Psn end);
// Completes the requests at the head of the queue that have nothing more to wait for.
void retire(Core& core, QueuePair& qp);
// Nothing more is sent from `index` on. It fails once the requests before it have completed.
void fail(Core& core, QueuePair& qp, std::uint32_t index, Status status);
void flush(Core& core, QueuePair& qp);

constexpr bool awaits_data(abi::WorkOpcode opcode) {
    return opcode == abi::WorkOpcode::read || abi::is_atomic(opcode);
}

inline std::uint32_t psns_of(const QueuePair& qp, const Started& request) {
    return abi::is_local(request.opcode()) ? 0 : qp.packets_for(request.length);
}

// These hold whatever is in a packet or a ring, since they are about the NIC's own records.
inline void assert_invariants(const QueuePair& qp) {
    const RequesterState& state = qp.requester;

    // head <= sending <= unstarted <= producer
    const std::uint32_t head = qp.sends.head();
    assert(state.sending - head <= state.unstarted - head);
    assert(state.unstarted - head <= qp.sends.known_size());
    assert(state.unstarted - head <= qp.started.size());
    assert(state.reads_started <= state.unstarted - head);
    assert(!state.failure || state.failure->index - head < state.unstarted - head);

    // unacknowledged <= next <= sent_end <= unassigned
    const Psn oldest = state.unacknowledged;
    assert(state.next.since(oldest) <= state.sent_end.since(oldest));
    assert(state.sent_end.since(oldest) <= state.unassigned.since(oldest));
    assert(state.sent_end.since(oldest) < Psn::half_range);
    assert(qp.awaited_replies.size() <= state.sent_end.since(oldest));
}

}  // namespace uroce::requester
