// A responder under selective repeat holds the requests that come after a gap, and carries them out
// in order once it has been filled.
#include "roce_engine/responder/responder.hpp"

namespace uroce {
namespace {

// A selective requester may have this many READs and atomics waiting, whatever was granted.
void make_room_for_reply(ResponderState& state) {
    if (state.replies.full() && state.replies.size() < abi::max_reads_in_flight)
        state.replies.reserve(state.replies.size() + 1);
}

}  // namespace

// The first marked request shows that the peer has all its earlier answers. A new one that is not
// marked shows that the peer has begun again. Returns whether the responder is selective.
bool Responder::follow_marks(RoceQp& qp, const wire::Packet& packet) {
    ResponderState& state = qp.responder;
    const SelectiveState& selective = *qp.selective;
    const bool is_marked = packet.marks() == wire::selective_mark;
    const std::uint32_t ahead = packet.psn().since(state.expected);
    const bool changes = state.is_selective() ? !is_marked && ahead == 0
                                              : is_marked && ahead < selective.span &&
                                                    selective.responder.was_offered;
    if (!changes) return state.is_selective();

    state.marks = is_marked ? wire::response_marks(selective.responder.generation) : 0;
    state.nak_sent = false;
    state.acknowledgement = state.refused_duplicate = std::nullopt;
    state.replies.clear();
    state.duplicate_replies = 0;
    forget_responses(qp);
    return is_marked;
}

void Responder::execute_in_order(RoceQp& qp, const wire::Packet& first) {
    ResponderState& state = qp.responder;
    for (const wire::Packet* packet = &first; packet != nullptr;
         packet = selective_.take(qp.selective->responder.held, state.expected)) {
        make_room_for_reply(state);
        handle_expected(qp, *packet);
        if (state.nak_sent || state.fatal_request || !qp.can_receive()) return;
    }
}

[[gnu::noinline]] bool Responder::takes_selectively(RoceQp& qp, const wire::Packet& packet) {
    const Psn expected = qp.responder.expected;
    if (!follow_marks(qp, packet) || packet.psn().before(expected)) return false;
    if (packet.marks() != wire::selective_mark) return true;

    selective_.report_soon(qp);
    const bool is_read = packet.traits().operation == wire::Operation::read;
    const std::uint32_t psns = is_read ? qp.packets_for(packet.reth().length) : 1;
    if (packet.psn() == expected) {
        execute_in_order(qp, packet);
    } else if (packet.psn().since(expected) + psns <= qp.selective->span) {
        selective_.hold(qp, qp.selective->responder.held, packet, psns);
    }
    return true;
}

}  // namespace uroce
