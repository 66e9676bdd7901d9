// From work requests to packets, for the first time or again.
#include "roce_engine/requester/requester.hpp"

namespace uroce {
namespace {

using abi::WorkOpcode;
using wire::Code;

bool has_flag(const SendWork& work, std::uint8_t flag) {
    return (work.entry.flags & flag) != 0;
}

bool may_start_another(RoceQp& qp) {
    const RequesterState& state = qp.requester;
    return qp.state() == abi::QpState::rts &&
           state.unstarted - qp.sends.head() < qp.requester.started.size() &&
           qp.sends.is_posted(state.unstarted);
}

bool is_fenced(const RoceQp& qp, const SendWork& work) {
    return has_flag(work, abi::send_flag::fence) && qp.requester.reads_started != 0;
}

bool takes_responder_resource(WorkOpcode opcode) {
    return awaits_data(opcode) || opcode == WorkOpcode::atomic_write;
}

Code segment_code(WorkOpcode opcode, bool first, bool last) {
    const Code base = abi::is_write(opcode) ? Code::write_first : Code::send_first;
    const auto step = [base](int steps) {
        return static_cast<Code>(static_cast<int>(base) + steps);
    };
    if (!last) return step(first ? 0 : 1);
    if (opcode == WorkOpcode::send_with_invalidate) {
        return first ? Code::send_only_invalidate : Code::send_last_invalidate;
    }
    const bool immediate =
        opcode == WorkOpcode::send_with_immediate || opcode == WorkOpcode::write_with_immediate;
    return step((first ? 4 : 2) + (immediate ? 1 : 0));
}

// The packet of `request` that begins `offset` bytes in.
wire::TransportHeaders headers_for(const RoceQp& qp, const Started& request,
                                   const abi::SendEntry& entry, std::uint32_t offset, bool last) {
    wire::TransportHeaders headers{};
    headers.psn = qp.requester.next;
    headers.marks = qp.requester.marks();
    headers.immediate = entry.immediate;
    headers.reth = {entry.remote.address + offset, Key{entry.remote.key}, request.length - offset};
    headers.qkey_or_srq = entry.remote.srq_number;
    if (qp.type == abi::QpType::ud) {
        const bool use_own = (entry.datagram.qkey >> 31) != 0;
        headers.qkey_or_srq = use_own ? qp.attributes.qkey : entry.datagram.qkey;
    }

    Code code = Code::read_request;
    switch (const WorkOpcode opcode = request.opcode()) {
        case WorkOpcode::read:
            break;
        case WorkOpcode::compare_swap:
            code = Code::compare_swap;
            headers.atomic_value = entry.remote.swap;
            headers.atomic_compare = entry.remote.compare_or_add;
            break;
        case WorkOpcode::fetch_add:
            code = Code::fetch_add;
            headers.atomic_value = entry.remote.compare_or_add;
            break;
        case WorkOpcode::atomic_write:
            code = Code::atomic_write;
            break;
        default:
            code = segment_code(opcode, offset == 0, last);
            headers.solicited = last && opcode != WorkOpcode::write &&
                                (entry.flags & abi::send_flag::solicited) != 0;
    }
    headers.opcode = wire::opcode(qp.service(), code);
    return headers;
}

}  // namespace

// A peer that may yet accept selective repeat is not sent a whole window at once.
std::uint32_t Requester::full_window(const RoceQp& qp) const {
    if (qp.requester.is_selective()) return qp.requester.span;
    const std::uint32_t usual = config_.window_at(qp.mtu());
    return qp.requester.offer.tries_left != 0 ? std::min(usual, PathWindow::first_packets) : usual;
}

std::uint32_t Requester::window(const RoceQp& qp) const {
    const RequesterState& state = qp.requester;
    const std::uint32_t packets = qp.recovery.window().packets(full_window(qp));
    if (state.agreement != Agreement::draining) return packets;
    return std::min(packets, state.sent_end.since(state.unacknowledged));
}

bool Requester::is_in_window(const RoceQp& qp, Psn psn) const {
    return psn.since(qp.requester.unacknowledged) < window(qp);
}

// The PSNs that the next packet of such a request takes, or 0 if it must wait. A READ's responses
// count against the window as a WRITE's packets do.
std::uint32_t Requester::psns_to_ask_for(RoceQp& qp, Psn end) const {
    const RequesterState& state = qp.requester;
    std::uint32_t psns = 0;
    if (state.next != state.sent_end) {
        psns = qp.requester.awaited_replies.rest_from(state.next);
    } else {
        // A long path needs many READs in flight, and a selective peer has room for them.
        const bool is_read = qp.requester.started_at(state.sending).opcode() == WorkOpcode::read;
        const std::uint32_t depth = state.is_selective() && is_read
                                        ? abi::max_reads_in_flight
                                        : std::max<std::uint32_t>(qp.attributes.initiator_depth, 1);
        if (qp.requester.awaited_replies.size() >= depth) return 0;
        psns = qp.recovery.window().read_piece(full_window(qp), config_.least_read_piece, depth,
                                               end.since(state.next));
    }
    // A retry may be larger than the window has become, and then goes alone.
    const bool fits =
        state.next == state.unacknowledged || is_in_window(qp, state.next + (psns - 1));
    return fits ? psns : 0;
}

// Gives the next request in the ring its PSNs.
void Requester::start(RoceQp& qp, const SendWork& work) {
    RequesterState& state = qp.requester;
    const WorkOpcode opcode = work.entry.opcode;
    const Status status = verbs_.start_send(qp, work);

    const std::uint32_t index = state.unstarted++;
    Started& request = state.started_at(index);
    request = {state.unassigned.value() & mask_24_bits, static_cast<std::uint32_t>(opcode) & 0x7f,
               has_flag(work, abi::send_flag::signalled),
               status == Status::success ? static_cast<std::uint32_t>(work.length()) : 0};
    if (status != Status::success) return fail(qp, index, status);
    state.unassigned += psns_of(qp, request);
    if (awaits_data(opcode)) ++state.reads_started;
}

bool Requester::append_payload(const RoceQp& qp, const SendWork& work, std::uint32_t offset,
                               std::uint32_t bytes) {
    if (work.inline_data == nullptr) {
        return verbs_.registry().keys().for_each_extent(
            qp.domain, work.sges.list(), offset, bytes, 0,
            [&](const Extent& extent, std::uint32_t done) {
                if (work.carried == nullptr) return burst_.append(extent);
                burst_.append(work.carried + offset + done, extent.length);
                counters_.bytes_copied += extent.length;
            });
    }
    if (offset + bytes > work.entry.count) return false;
    burst_.append(work.inline_data + offset, bytes);
    return true;
}

void Requester::note_sent(RoceQp& qp, std::uint32_t packets, Psn after) {
    RequesterState& state = qp.requester;
    if (state.is_selective() && packets != 0) log_sent(qp, packets);
    if (state.next != state.sent_end) [[unlikely]] {
        const std::uint32_t repeated = std::min(packets, state.sent_end.since(state.next));
        counters_.retransmitted_packets += repeated;
        qp.counters.retransmitted_packets += repeated;
    }
    if (state.sent_end.within(state.next, after)) state.sent_end = after;
    state.next = after;
}

// Sends as many MIDDLE packets of a SEND or a WRITE as it can at once, and returns how many.
std::uint32_t Requester::send_run(RoceQp& qp, const SendWork& work, Psn last,
                                  std::uint32_t budget) {
    RequesterState& state = qp.requester;
    const Started& request = state.started_at(state.sending);
    const std::uint32_t until_silent =
        std::min(budget, window(qp) - state.next.since(state.unacknowledged));
    const Extent extent = verbs_.registry().keys().extent_at(
        qp.domain, work.sges.list(), std::uint64_t{state.next.since(request.first())} * qp.mtu(),
        std::min(until_silent, last.since(state.next)) * qp.mtu(), 0);
    const std::uint32_t packets = burst_.add_run(
        {.opcode = wire::opcode(qp.service(), segment_code(request.opcode(), false, false)),
         .ack_request = qp.is_reliable() && extent.length == until_silent * qp.mtu(),
         .psn = state.next,
         .qkey_or_srq = work.entry.remote.srq_number,
         .marks = state.marks()},
        extent, {&qp, Side::requester, state.sending});
    note_sent(qp, packets, state.next + packets);
    return packets;
}

// Sends from the request that `sending` names, until it ends or `budget` does. False if it must
// wait for answers, or has failed.
bool Requester::send_packets(RoceQp& qp, const SendWork& work, std::uint32_t& budget) {
    RequesterState& state = qp.requester;
    const Started& request = state.started_at(state.sending);
    const bool carries_data = !awaits_data(request.opcode());
    const bool takes_resource = takes_responder_resource(request.opcode());
    const Psn end = request.first() + psns_of(qp, request);

    if (state.probe == RequesterState::Probe::due) {
        send_empty_duplicate(qp, work, {});
        state.probe = RequesterState::Probe::sent;
        --budget;
    } else if (state.offer.is_due && state.next == state.sent_end) {
        send_offer(qp, work);
        --budget;
    }
    while (budget != 0 && is_in_window(qp, state.next)) {
        if (state.next != request.first() && state.next != end - 1 && carries_data) {
            const std::uint32_t in_run = send_run(qp, work, end - 1, budget);
            budget -= in_run;
            if (in_run != 0) continue;
        }
        const std::uint32_t psns = takes_resource ? psns_to_ask_for(qp, end) : 1;
        if (psns == 0) return false;
        assert(state.next.within(request.first(), end) && psns <= end.since(state.next));
        const std::uint32_t offset = state.next.since(request.first()) * qp.mtu();
        const std::uint32_t length = std::min(request.length - offset, psns * qp.mtu());
        const std::uint32_t bytes = carries_data ? length : 0;
        const Psn after = state.next + psns;
        const bool last = after == end;

        wire::TransportHeaders headers = headers_for(qp, request, work.entry, offset, last);
        if (!carries_data) headers.reth.length = length;
        // The QP asks for an ACK before it stops sending, so that no packet waits for a timeout.
        const bool falls_silent = budget == 1 || !is_in_window(qp, after);
        headers.ack_request = qp.is_reliable() && (last || falls_silent);

        burst_.open(qp.route, headers, bytes, {&qp, Side::requester, state.sending});
        if (!append_payload(qp, work, offset, bytes)) {
            fail(qp, state.sending, Status::local_protection_error);
            return false;
        }
        burst_.close();
        --budget;

        if (takes_resource && state.next == state.sent_end) state.awaited_replies.add(after);
        note_sent(qp, 1, after);
        if (last) {
            ++state.sending;
            break;
        }
    }
    return true;
}

// An empty WRITE with a PSN that has been acknowledged. Every responder takes it for a duplicate,
// which it acknowledges and does not execute.
[[gnu::noinline]] void Requester::send_empty_duplicate(RoceQp& qp, const SendWork& work,
                                                       const wire::Reth& reth) {
    const RequesterState& state = qp.requester;
    burst_.open(qp.route,
                {.opcode = wire::opcode(qp.service(), Code::write_only),
                 .ack_request = true,
                 .psn = state.unacknowledged - 1,
                 .qkey_or_srq = work.entry.remote.srq_number,
                 .reth = reth},
                0, {&qp, Side::requester, state.sending});
    burst_.close();
}

bool Requester::has_open_route(RoceQp& qp, const abi::SendEntry& entry) {
    if (qp.type != abi::QpType::ud) return scheduler_.has_open_route(qp.requester.turn, verbs_.now);

    // A datagram QP remembers its last destination in the attributes that it has no other use for.
    abi::QpAttributes& last = qp.attributes;
    if (last.destination_qpn != entry.datagram.qpn ||
        std::memcmp(&last.path, &entry.datagram.path, sizeof last.path) != 0) {
        last.path = entry.datagram.path;
        last.destination_qpn = entry.datagram.qpn;
        qp.route.neighbour_generation = 0;
    }
    return scheduler_.has_open_route(qp.requester.turn, verbs_.now);
}

bool Requester::may_send(const RoceQp& qp) const {
    const RequesterState& state = qp.requester;
    const std::uint32_t head = qp.sends.head();
    return (qp.state() == abi::QpState::rts || qp.state() == abi::QpState::sqd) &&
           !qp.recovery.waits_for_receiver() && is_in_window(qp, state.next) &&
           (!state.failure || state.sending - head < state.failure->index - head);
}

// One function, so that a packet's headers stay in registers and only those that it has are made.
[[gnu::hot, gnu::flatten, gnu::noinline]] void Requester::take_turn(RoceQp& qp,
                                                                    std::uint32_t packets) {
    RequesterState& state = qp.requester;
    std::uint32_t budget = std::min(packets, burst_.room());
    SendWork work;

    while (budget != 0 && may_send(qp)) {
        const bool is_new = state.sending == state.unstarted;
        if (is_new && !may_start_another(qp)) break;
        qp.sends.read(state.sending, work);
        if (is_new) {
            if (is_fenced(qp, work)) break;
            start(qp, work);
            if (!may_send(qp)) break;
        }
        if (abi::is_local(state.started_at(state.sending).opcode())) {
            ++state.sending;
            retire(qp);
            --budget;
        } else if (!has_open_route(qp, work.entry) || !send_packets(qp, work, budget)) {
            break;
        }
    }

    assert_invariants(qp);
    if (qp.is_reliable() && state.next != state.unacknowledged && !state.timer.running()) {
        start_ack_timer(qp);
    }
    if (budget == 0) scheduler_.schedule(state.turn);
}

}  // namespace uroce
