// A requester under selective repeat. It sends again only what was lost, and takes responses in the
// order of their PSNs however they come.
#include <ranges>

#include "roce_engine/requester/requester.hpp"

namespace uroce {
namespace {

namespace syndrome = wire::syndrome;

// The ring index of the request that has this PSN.
std::uint32_t request_with(RoceQp& qp, Psn psn) {
    RequesterState& state = qp.requester;
    const std::uint32_t head = qp.sends.head();
    const auto later = std::views::iota(1U, state.unstarted - head);
    const auto found = std::ranges::partition_point(later, [&](std::uint32_t position) {
        return !psn.before(state.started_at(head + position).first());
    });
    return head + static_cast<std::uint32_t>(found - later.begin());
}

// Only a SEND or a WRITE is ever refused for the time being.
bool may_be_put_off(RoceQp& qp, Psn psn) {
    return psn.within(qp.requester.unacknowledged, qp.requester.sent_end) &&
           !awaits_data(qp.requester.started_at(request_with(qp, psn)).opcode());
}

}  // namespace

// A READ request counts as one packet, with the first of its PSNs.
void Requester::log_sent(RoceQp& qp, std::uint32_t packets) const {
    Outflow& outflow = qp.selective->outflow;
    const Flight flight = outflow.stamp(qp.requester.next, packets, verbs_.now);
    if (qp.requester.next == qp.requester.sent_end) return outflow.requests.add_original(flight);
    outflow.requests.add_repair(flight);
}

// Goes back for just the packets that were lost, and then forward again.
void Requester::send_repairs(RoceQp& qp, std::uint32_t packets) {
    RequesterState& state = qp.requester;
    Flights& flights = qp.selective->outflow.requests;
    while (packets != 0 && flights.next_repair() != nullptr) {
        const Flight lost = *flights.next_repair();
        const std::uint32_t room = burst_.room();
        const std::uint32_t sending = std::exchange(state.sending, request_with(qp, lost.first));
        state.next = lost.first;
        take_turn(qp, std::min(packets, lost.packets));
        if (!state.is_selective()) return;  // it has failed
        state.next = state.sent_end;
        state.sending = sending;
        if (burst_.room() == room) return;
        packets -= room - burst_.room();
    }
}

[[gnu::noinline]] void Requester::take_selective_turn(RoceQp& qp, std::uint32_t packets) {
    RequesterState& state = qp.requester;
    if (!state.is_selective()) {
        if (state.unacknowledged != state.sent_end) return take_turn(qp, packets);
        turn_selective(qp);
    }
    // A response can show that a request has arrived before any report does.
    Flights& flights = qp.selective->outflow.requests;
    if (flights.next_repair() != nullptr) flights.forget_before(state.unacknowledged);
    const bool repairs = flights.next_repair() != nullptr;
    // Responses to a peer that has gone may fill the window, and only a request can time out.
    const std::uint32_t least = state.unacknowledged == state.sent_end ? 1 : 0;
    const std::uint32_t allowed = std::clamp(selective_.allowance(qp, repairs), least, packets);
    if (allowed != 0) repairs ? send_repairs(qp, allowed) : take_turn(qp, allowed);
    if (state.unacknowledged != state.sent_end && !state.timer.running()) start_ack_timer(qp);
}

// Completes all that has nothing more to wait for.
void Requester::catch_up(RoceQp& qp, Psn executed) {
    const RequesterState& state = qp.requester;
    auto& known = qp.selective->requester;
    if (known.executed.before(executed)) known.executed = executed;
    while (qp.can_receive()) {
        if (state.unacknowledged.before(known.executed)) advance_towards(qp, known.executed);
        const wire::Packet* next = selective_.take(known.held, state.unacknowledged);
        if (next == nullptr || !qp.can_receive()) break;
        take_response(qp, *next);
    }
    if (!known.refusal || !qp.can_receive() || state.unacknowledged.before(known.refusal->psn))
        return;
    const auto [psn, nak] = *std::exchange(known.refusal, std::nullopt);
    if (psn == state.unacknowledged) handle_nak(qp, nak);
}

void Requester::handle_report(RoceQp& qp, const wire::Report& report) {
    RequesterState& state = qp.requester;
    const wire::Receipt& receipt = report.requests;
    if (!receipt.is_present) return;
    auto& known = qp.selective->requester;
    if (static_cast<std::int32_t>(report.sent_generation - known.generation) > 0) {
        known.generation = report.sent_generation;
        known.held.clear();
    }
    if (state.agreement < Agreement::draining) accept_agreement(qp, report);
    if (!state.is_selective()) return;

    if (state.probe == RequesterState::Probe::sent) state.probe = RequesterState::Probe::answered;
    // The peer may have held that packet, and said so, before it refused it.
    Flights& flights = qp.selective->outflow.requests;
    if (receipt.refused_next && may_be_put_off(qp, receipt.next) &&
        !receipt.next.before(known.executed) && !flights.is_in_flight(receipt.next)) {
        flights.send_again(receipt.next, 1);
    }
    catch_up(qp, receipt.next);
}

// An RNR NAK that has passed a response is dropped, since the packet's repair will earn another.
void Requester::handle_selective_nak(RoceQp& qp, const wire::Packet& packet) {
    const Psn psn = packet.psn();
    const std::uint8_t nak = packet.syndrome() & (syndrome::kind_mask | syndrome::value_mask);
    const std::uint8_t kind = nak & syndrome::kind_mask;
    auto& known = qp.selective->requester;
    if (kind == syndrome::kind_rnr && may_be_put_off(qp, psn)) {
        catch_up(qp, psn);
        if (qp.can_receive() && psn == qp.requester.unacknowledged) handle_nak(qp, nak);
    } else if (kind == syndrome::kind_nak && nak != syndrome::sequence_error) {
        if (!known.refusal || psn.before(known.refusal->psn)) known.refusal = {{psn, nak}};
        catch_up(qp, psn);
    }
}

[[gnu::noinline]] void Requester::handle_selective_response(RoceQp& qp,
                                                            const wire::Packet& packet) {
    const RequesterState& state = qp.requester;
    auto& known = qp.selective->requester;
    const Psn psn = packet.psn();
    const bool is_awaited = psn.within(state.unacknowledged, state.sent_end);
    if ((packet.marks() & wire::selective_mark) == 0) return;
    selective_.report_soon(qp);
    if (packet.traits().operation == wire::Operation::acknowledge) {
        if (is_awaited) handle_selective_nak(qp, packet);
        return;
    }
    if (packet.marks() != wire::response_marks(known.generation)) return;
    if (!is_awaited) return known.held.note_duplicate(psn);

    if (psn != state.unacknowledged) catch_up(qp, psn);
    if (!qp.can_receive()) return;
    if (psn == state.unacknowledged) {
        take_response(qp, packet);
        catch_up(qp, psn);
    } else if (state.unacknowledged.before(psn)) {
        selective_.hold(qp, known.held, packet, 1);
    }
}

}  // namespace uroce
