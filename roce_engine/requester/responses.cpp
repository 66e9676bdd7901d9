// What a requester does with ACKs, NAKs and the answers to its READs and atomics.
#include "roce_engine/requester/requester.hpp"

namespace uroce {

namespace syndrome = wire::syndrome;

namespace {

// Under selective repeat, whether nothing waits and the packet is of the current generation.
bool is_unhindered(const RoceQp& qp, const wire::Packet& packet) {
    const auto& known = qp.selective->requester;
    return known.held.empty() && !known.refusal &&
           packet.marks() == wire::response_marks(known.generation);
}

// The next response, in the midst of its READ.
bool needs_only_placing(const RoceQp& qp, const wire::Packet& packet) {
    return packet.psn() == qp.requester.unacknowledged && !packet.traits().last &&
           is_unhindered(qp, packet);
}

}  // namespace

// Any response acknowledges the SENDs and WRITEs before it, but only its own answer finishes a
// READ or an atomic. False if one of those is in the way, or the QP has failed.
bool Requester::advance_towards(RoceQp& qp, Psn end) {
    const RequesterState& state = qp.requester;
    if (end == state.unacknowledged) return true;

    Psn reach = end;
    if (state.reads_started != 0) {
        for (std::uint32_t index = qp.sends.head(); index != state.unstarted; ++index) {
            const Started& request = qp.requester.started_at(index);
            const Psn first = index == qp.sends.head() ? state.unacknowledged : request.first();
            if (!first.within(state.unacknowledged, end)) break;
            if (awaits_data(request.opcode())) {
                reach = first;
                break;
            }
        }
    }
    if (reach != state.unacknowledged) advance_to(qp, reach);
    return reach == end && qp.state() != abi::QpState::error;
}

bool Requester::acknowledge_before(RoceQp& qp, Psn end) {
    if (advance_towards(qp, end)) return true;
    if (qp.state() != abi::QpState::error) handle_implied_nak(qp);
    return false;
}

// The opcode's position is ignored: peers differ on how a resumed READ begins.
Status Requester::take_read_response(RoceQp& qp, const wire::Packet& packet) {
    const Started& request = qp.requester.started_at(qp.sends.head());
    if (request.opcode() == abi::WorkOpcode::atomic_write) {
        return packet.payload_bytes() == 0 ? Status::success : Status::bad_response;
    }
    const std::uint32_t offset = packet.psn().since(request.first()) * qp.mtu();
    if (request.opcode() != abi::WorkOpcode::read ||
        packet.payload_bytes() != std::min(request.length - offset, qp.mtu())) {
        return Status::bad_response;
    }
    const bool placed = verbs_.scatter_answer(qp, offset, packet.payload(), request.length);
    return placed ? Status::success : Status::local_protection_error;
}

Landing Requester::landing_for(RoceQp& qp, const wire::Run& run) {
    RequesterState& state = qp.requester;
    const std::uint32_t asked_for = state.sent_end.since(state.unacknowledged);
    if (!qp.can_receive() || run.end() != state.unacknowledged || asked_for == 0) return {};
    if (state.is_selective() && !is_unhindered(qp, run.model())) return {};
    const Started& request = state.started_at(qp.sends.head());
    if (request.opcode() != abi::WorkOpcode::read) return {};
    const std::uint32_t answered = run.end().since(request.first());
    const std::uint32_t packets =
        std::min(asked_for, qp.packets_for(request.length) - 1 - answered);
    return verbs_.landing_for_answer(qp, answered * qp.mtu(), packets * qp.mtu());
}

Status Requester::take_atomic_response(RoceQp& qp, const wire::Packet& packet) {
    if (!abi::is_atomic(qp.requester.started_at(qp.sends.head()).opcode()))
        return Status::bad_response;
    const std::uint64_t original = packet.atomic_original();
    const bool placed =
        verbs_.scatter_answer(qp, 0, std::as_bytes(std::span(&original, 1)), sizeof original);
    verbs_.placement.flush();  // while `original` lives
    return placed ? Status::success : Status::local_protection_error;
}

// The probe's ACK may name the peer's latest PSN. That passes a READ whose retry is still on its
// way, and must not count as the loss of that retry.
[[gnu::noinline]] bool Requester::takes_for_probes_answer(RoceQp& qp, const wire::Packet& packet) {
    qp.requester.probe = RequesterState::Probe::answered;
    return packet.traits().operation == wire::Operation::acknowledge &&
           (packet.syndrome() & syndrome::kind_mask) == syndrome::kind_ack &&
           awaits_data(qp.requester.started_at(qp.sends.head()).opcode());
}

void Requester::handle_response(RoceQp& qp, const wire::Packet& packet) {
    const RequesterState& state = qp.requester;
    const Psn psn = packet.psn();
    if (state.is_selective()) {
        if (!needs_only_placing(qp, packet)) return handle_selective_response(qp, packet);
        selective_.report_soon(qp);
    }
    if (state.probe == RequesterState::Probe::sent && takes_for_probes_answer(qp, packet)) return;
    if (!psn.within(state.unacknowledged, state.sent_end)) return;  // stale, or a duplicate

    if (packet.traits().operation == wire::Operation::acknowledge) {
        const std::uint8_t kind = packet.syndrome() & syndrome::kind_mask;
        if (kind == syndrome::kind_ack) {
            acknowledge_before(qp, psn + 1);
        } else if (kind == syndrome::kind_nak || kind == syndrome::kind_rnr) {
            if (acknowledge_before(qp, psn)) handle_nak(qp, packet.syndrome());
        }
        return;
    }

    if (acknowledge_before(qp, psn)) take_response(qp, packet);
}

void Requester::take_response(RoceQp& qp, const wire::Packet& packet) {
    assert(packet.psn() == qp.requester.unacknowledged &&
           qp.sends.head() != qp.requester.unstarted);
    const Status status = packet.traits().operation == wire::Operation::read_response
                              ? take_read_response(qp, packet)
                              : take_atomic_response(qp, packet);
    if (status == Status::success) {
        advance_to(qp, packet.psn() + 1);
    } else {
        fail(qp, qp.sends.head(), status);
    }
}

}  // namespace uroce
