// What a responder does with a request's PSN: the expected one, a duplicate, or one after a gap.
#include "roce_engine/responder/responder.hpp"

namespace uroce {
namespace {

namespace syndrome = wire::syndrome;
using wire::Operation;

// The last PSN of a SEND or a WRITE, from the duplicate's on. It must not be that of a later READ
// or atomic, whose response may have been lost: rxe would complete that request with no data.
Psn psn_to_acknowledge(const ResponderState& state, Psn duplicate) {
    const Psn latest = state.expected - 1;
    return latest - std::min(state.psns_since_data, latest.since(duplicate));
}

// As nearly all do under selective repeat, while nothing is lost.
bool needs_only_executing(const RoceQp& qp, const wire::Packet& packet) {
    return qp.responder.is_selective() && packet.marks() == wire::selective_mark &&
           packet.psn() == qp.responder.expected && packet.traits().operation <= Operation::write &&
           qp.selective->responder.held.empty();
}

}  // namespace

// An XRC request names its SRQ, which brings its own PD.
std::optional<Target> Responder::target_of(RoceQp& qp, const wire::Packet& packet) {
    if (!qp.is_xrc()) return own_target(qp);
    if (packet.traits().service_bytes == 0) return std::nullopt;
    ReceiveQueue* srq = verbs_.registry().find_srq(packet.srq_number());
    if (srq == nullptr || srq->xrc_domain != qp.domain) return std::nullopt;
    return Target{srq, srq->pd};
}

Verdict Responder::execute(RoceQp& qp, const wire::Packet& packet, Status& receive_status) {
    const wire::OpcodeTraits& traits = packet.traits();
    const std::optional<Operation>& begun = qp.responder.message;
    const std::optional<Target> target = target_of(qp, packet);
    if (!target || (traits.first ? begun.has_value() : begun != traits.operation)) {
        return Verdict::invalid_request;
    }
    switch (traits.operation) {
        case Operation::send:
        case Operation::write:
            return take_segment(qp, *target, packet, receive_status);
        case Operation::read:
            return take_read(qp, target->pd, packet);
        case Operation::compare_swap:
        case Operation::fetch_add:
        case Operation::atomic_write:
            return take_atomic(qp, target->pd, packet);
        default:
            return Verdict::invalid_request;
    }
}

void Responder::handle_expected(RoceQp& qp, const wire::Packet& packet) {
    ResponderState& state = qp.responder;
    const Psn psn = packet.psn();
    Status receive_status = Status::flushed;
    const Verdict verdict = execute(qp, packet, receive_status);
    if (verdict == Verdict::no_receive || verdict == Verdict::too_early) {
        state.nak_sent = true;
        const std::uint8_t delay = verdict == Verdict::no_receive ? qp.attributes.min_rnr_timer : 0;
        return queue_acknowledgement(qp, psn, static_cast<std::uint8_t>(verdict) | delay);
    }
    if (verdict != Verdict::done) {
        return refuse_request(qp, {psn, static_cast<std::uint8_t>(verdict), receive_status});
    }

    const Operation operation = packet.traits().operation;
    const bool has_reply = operation != Operation::send && operation != Operation::write;
    const std::uint32_t psns =
        operation == Operation::read ? qp.packets_for(packet.reth().length) : 1;
    state.expected += psns;
    state.psns_since_data = has_reply ? std::min(state.psns_since_data + psns, Psn::half_range) : 0;
    if (packet.traits().last) ++state.msn;
    const bool had_nak = std::exchange(state.nak_sent, false);
    if (has_reply) {
        state.acknowledgement.reset();  // the reply says as much
    } else if (packet.ack_requested() || (had_nak && state.acknowledgement)) {
        queue_acknowledgement(qp, psn, syndrome::ack);
    }
}

[[gnu::noinline]] void Responder::handle_duplicate(RoceQp& qp, const wire::Packet& packet) {
    if (selective_.takes_offer(qp, packet)) return;
    ++counters_.duplicate_request;
    ++qp.counters.duplicate_request;
    if (qp.responder.is_selective()) {
        qp.selective->responder.held.note_duplicate(packet.psn());
        return selective_.report_soon(qp);
    }
    switch (packet.traits().operation) {
        case Operation::read: {
            const std::optional<Target> target = target_of(qp, packet);
            const Verdict verdict =
                target ? take_read(qp, target->pd, packet) : Verdict::invalid_request;
            if (verdict == Verdict::done) return;
            return refuse_duplicate(qp, packet.psn(), static_cast<std::uint8_t>(verdict));
        }
        case Operation::compare_swap:
        case Operation::fetch_add:
            return repeat_atomic(qp, packet.psn());
        case Operation::atomic_write:
            return answer_atomic_write(qp, packet.psn());
        default:
            // A NAK that is waiting acknowledges as much, and must not be lost.
            if (qp.responder.nak_sent && qp.responder.acknowledgement) return;
            return queue_acknowledgement(qp, psn_to_acknowledge(qp.responder, packet.psn()),
                                         syndrome::ack);
    }
}

void Responder::count_gap(RoceQp& qp) {
    ++counters_.out_of_sequence;
    ++qp.counters.out_of_sequence;
}

void Responder::handle_reliable_request(RoceQp& qp, const wire::Packet& packet) {
    ResponderState& state = qp.responder;
    if (state.fatal_request) return;
    if (qp.selective && !needs_only_executing(qp, packet) && takes_selectively(qp, packet)) return;
    if (packet.psn() == state.expected) return handle_expected(qp, packet);
    if (packet.psn().before(state.expected)) return handle_duplicate(qp, packet);
    if (std::exchange(state.nak_sent, true)) return;
    count_gap(qp);
    queue_acknowledgement(qp, state.expected, syndrome::sequence_error);
}

// A message that loses a packet or is refused is dropped. Its receive serves the next one.
[[gnu::noinline]] void Responder::handle_unreliable_request(RoceQp& qp,
                                                            const wire::Packet& packet) {
    ResponderState& state = qp.responder;
    const bool in_sequence = packet.psn() == state.expected;
    if (!in_sequence) count_gap(qp);
    if (!in_sequence || packet.traits().first) state.message.reset();
    state.expected = packet.psn() + 1;

    Status receive_status = Status::flushed;
    const Verdict verdict = execute(qp, packet, receive_status);
    if (verdict == Verdict::access_error) ++counters_.resp_remote_access_errors;
    if (verdict != Verdict::done) state.message.reset();
    if (receive_status == Status::flushed) return;
    verbs_.fail_receive(qp, receive_status);
    verbs_.enter_error(qp);
}

}  // namespace uroce
