// What a responder sends: READ responses, atomic results, ACKs and NAKs, all in PSN order.
#include "roce_engine/responder/responder.hpp"

namespace uroce {
namespace {

namespace syndrome = wire::syndrome;
using wire::Code;

// Larger for earlier PSNs. Unlike a comparison, it holds for a READ of half of all PSNs.
std::uint32_t age(const RoceQp& qp, Psn psn) {
    return qp.responder.expected.since(psn);
}

void erase_reply(ResponderState& state, std::uint32_t position) {
    if (state.replies[position].duplicate) --state.duplicate_replies;
    state.replies.erase(position);
    assert(state.duplicate_replies <= state.replies.size());
}

std::uint32_t oldest_duplicate(ResponderState& state) {
    std::uint32_t position = 0;
    while (!state.replies[position].duplicate) ++position;
    return position;
}

// A duplicate may be a retry, or an old packet that the network delivered late. So it never
// cancels other replies, and it takes no resources from new requests.
void queue_duplicate(RoceQp& qp, Reply reply) {
    ResponderState& state = qp.responder;
    for (std::uint32_t i = 0; i != state.replies.size(); ++i) {
        Reply& queued = state.replies[i];
        const std::uint32_t skipped = reply.first.since(queued.first);
        if (skipped < qp.packets_for(queued.length)) {
            queued.sent_packets = std::min(queued.sent_packets, skipped);
            if (skipped != queued.sent_packets || skipped == 0) return;
            reply.duplicate = queued.duplicate;
            queued = reply;  // so that the response begins again with FIRST
            return;
        }
        // A retry has moved the reply on, so this copy is older. Its answer would complete the READ
        // while the reply still needs the key.
        if (!queued.duplicate && queued.first.since(reply.first) < qp.packets_for(reply.length)) {
            return;
        }
    }
    if (state.duplicate_replies >= repeatable_replies(qp) || state.replies.full()) {
        if (state.duplicate_replies == 0) return;
        const std::uint32_t oldest = oldest_duplicate(state);
        if (age(qp, reply.first) > age(qp, state.replies[oldest].first)) return;
        erase_reply(state, oldest);
    }
    std::uint32_t position = 0;
    while (position != state.replies.size() &&
           age(qp, state.replies[position].first) > age(qp, reply.first)) {
        ++position;
    }
    state.replies.insert(position, reply);
    ++state.duplicate_replies;
}

Code read_response_code(bool first, bool last) {
    if (first) return last ? Code::read_response_only : Code::read_response_first;
    return last ? Code::read_response_last : Code::read_response_middle;
}

}  // namespace

void Responder::open_response(RoceQp& qp, Code code, wire::TransportHeaders headers,
                              std::uint32_t payload_bytes, bool duplicate) {
    headers.opcode = wire::opcode(qp.service(), code);
    headers.marks = qp.responder.marks;
    burst_.open(qp.route, headers, payload_bytes,
                {&qp, Side::responder, headers.psn.value(), duplicate});
}

void Responder::send_acknowledgement(RoceQp& qp,
                                     std::optional<ResponderState::Acknowledgement>& waiting,
                                     std::uint32_t& budget) {
    if (budget == 0 || !waiting) return;
    const auto [psn, code] = *std::exchange(waiting, std::nullopt);
    open_response(qp, Code::acknowledge, {.syndrome = code, .psn = psn, .msn = qp.responder.msn}, 0,
                  false);
    burst_.close();
    --budget;
}

void Responder::schedule_acknowledgement(RoceQp& qp) {
    if (qp.responder.replies.empty()) return scheduler_.schedule_acknowledgement(qp.responder_turn);
    scheduler_.schedule(qp.responder_turn);
}

bool Responder::send_reply_packet(RoceQp& qp, Reply& reply) {
    assert(reply.sent_packets < qp.packets_for(reply.length));
    assert(!reply.reads_memory() || qp.state() != abi::QpState::error);
    const wire::TransportHeaders headers{.syndrome = syndrome::ack,
                                         .psn = reply.next(),
                                         .msn = reply.msn,
                                         .atomic_value = reply.address_or_value};
    const std::uint32_t offset = reply.sent_packets * qp.mtu();
    const std::uint32_t bytes = std::min(reply.length - offset, qp.mtu());
    const bool last = offset + bytes == reply.length;

    Extent extent;
    if (bytes != 0) {
        extent = verbs_.remote_extent(reply.pd, qp, reply.key, reply.address_or_value + offset,
                                      bytes, abi::access::remote_read);
        if (!extent) return false;
    }
    open_response(qp,
                  reply.atomic ? Code::atomic_acknowledge : read_response_code(offset == 0, last),
                  headers, bytes, reply.duplicate);
    burst_.append(extent);
    burst_.close();
    ++reply.sent_packets;
    return true;
}

// Sends as many of the reply's MIDDLE packets as it can at once, and returns how many.
std::uint32_t Responder::send_reply_run(RoceQp& qp, Reply& reply, std::uint32_t budget) {
    const std::uint32_t packets =
        std::min(budget, qp.packets_for(reply.length) - 1 - reply.sent_packets);
    if (reply.sent_packets == 0 || packets == 0) return 0;
    const Extent extent =
        verbs_.remote_extent(reply.pd, qp, reply.key,
                             reply.address_or_value + std::uint64_t{reply.sent_packets} * qp.mtu(),
                             packets * qp.mtu(), abi::access::remote_read);
    const std::uint32_t sent =
        burst_.add_run({.opcode = wire::opcode(qp.service(), Code::read_response_middle),
                        .psn = reply.next(),
                        .marks = qp.responder.marks},
                       extent, {&qp, Side::responder, reply.next().value(), reply.duplicate});
    reply.sent_packets += sent;
    return sent;
}

bool Responder::send_reply(RoceQp& qp, Reply& reply, std::uint32_t budget) {
    return send_reply_run(qp, reply, budget) != 0 || send_reply_packet(qp, reply);
}

void Responder::send_first_reply(RoceQp& qp, std::uint32_t& budget) {
    Reply& reply = qp.responder.replies.front();
    const std::uint32_t sent_before = reply.sent_packets;
    if (!send_reply(qp, reply, budget)) {
        const Reply refused = reply;
        erase_reply(qp.responder, 0);
        --budget;
        return refuse_response(qp, refused.next(), refused.duplicate);
    }
    const std::uint32_t packets = reply.sent_packets - sent_before;
    budget -= packets;
    if (qp.responder.is_selective()) log_sent(qp, reply, packets);
    if (reply.sent_packets == qp.packets_for(reply.length)) erase_reply(qp.responder, 0);
}

Verdict Responder::take_read(RoceQp& qp, Domain pd, const wire::Packet& packet) {
    const ResponderState& state = qp.responder;
    const wire::Reth reth = packet.reth();
    const bool duplicate = packet.psn() != state.expected;
    // A duplicate that reaches past what we have seen repeats no READ of ours.
    if (duplicate && qp.packets_for(reth.length) > age(qp, packet.psn())) return Verdict::done;
    if (!qp.allows(abi::access::remote_read) || reth.length > abi::max_message_bytes ||
        packet.payload_bytes() != 0 || (!duplicate && !has_room_for_reply(qp))) {
        return Verdict::invalid_request;
    }
    if (reth.length != 0 && !verbs_.remote_extent(pd, qp, reth.key, reth.address, reth.length,
                                                  abi::access::remote_read)) {
        return Verdict::access_error;
    }
    if (!duplicate) ++counters_.rx_read_requests;
    queue_reply(qp, {.first = packet.psn(),
                     .msn = state.msn + (duplicate ? 0 : 1),
                     .address_or_value = reth.address,
                     .pd = pd,
                     .key = reth.key,
                     .length = reth.length,
                     .duplicate = duplicate});
    return Verdict::done;
}

bool Responder::has_room_for_reply(const RoceQp& qp) {
    return !qp.responder.replies.full() || qp.responder.duplicate_replies != 0;
}

void Responder::queue_reply(RoceQp& qp, const Reply& reply) {
    const bool was_idle = qp.responder.replies.empty();
    if (reply.duplicate) {
        queue_duplicate(qp, reply);
    } else {
        if (qp.responder.replies.full()) erase_reply(qp.responder, oldest_duplicate(qp.responder));
        qp.responder.replies.push_back(reply);
    }
    if (was_idle) scheduler_.move_to_back(qp.responder_turn);
}

void Responder::drop_replies_from(RoceQp& qp, Psn psn) {
    ResponderState& state = qp.responder;
    for (std::uint32_t i = state.replies.size(); i-- != 0;) {
        const Reply& reply = state.replies[i];
        const Psn last = reply.first + (qp.packets_for(reply.length) - 1);
        if (age(qp, last) <= age(qp, psn)) erase_reply(state, i);
    }
}

void Responder::abandon_reads(RoceQp& qp) {
    ResponderState& state = qp.responder;
    if (qp.selective) forget_responses(qp);
    std::uint32_t kept = 0;
    while (kept != state.replies.size() && !state.replies[kept].reads_memory()) ++kept;
    // The peer may have no more use for a duplicate's answer, and would then ignore its NAK.
    for (std::uint32_t i = state.replies.size(); i-- != kept;) {
        const Reply& reply = state.replies[i];
        if (!reply.duplicate) queue_acknowledgement(qp, reply.next(), syndrome::operation_error);
        erase_reply(state, i);
    }
}

bool Responder::has_read_to_answer(RoceQp& qp, Key key) {
    const auto needs_key = [key](const Reply& reply) {
        return reply.reads_memory() && !reply.duplicate && reply.key == key;
    };
    FixedQueue<Reply>& replies = qp.responder.replies;
    for (std::uint32_t i = 0; i != replies.size(); ++i) {
        if (needs_key(replies[i])) return true;
    }
    return qp.selective && std::ranges::any_of(qp.selective->responder.sent.replies(), needs_key);
}

// Of several, the peer can take only the earliest as the answer to its oldest request.
void Responder::refuse_duplicate(RoceQp& qp, Psn psn, std::uint8_t code) {
    auto& waiting = qp.responder.refused_duplicate;
    if (!waiting || age(qp, psn) > age(qp, waiting->psn)) waiting = {{psn, code}};
    schedule_acknowledgement(qp);
}

void Responder::refuse_response(RoceQp& qp, Psn psn, bool duplicate) {
    if (duplicate) return refuse_duplicate(qp, psn, syndrome::access_error);
    refuse_request(qp, {psn, syndrome::access_error});
}

void Responder::queue_acknowledgement(RoceQp& qp, Psn psn, std::uint8_t code) {
    if (qp.responder.is_selective() &&
        (code == syndrome::ack || code == syndrome::sequence_error)) {
        qp.responder.acknowledgement.reset();
        return selective_.report_soon(qp);
    }
    qp.responder.acknowledgement = {{psn, code}};
    schedule_acknowledgement(qp);
}

void Responder::take_turn(RoceQp& qp, std::uint32_t packets) {
    if (!scheduler_.has_open_route(qp.responder_turn, verbs_.now)) return;
    ResponderState& state = qp.responder;
    std::uint32_t budget = std::min(packets, burst_.room());
    while (budget != 0 && !state.replies.empty()) send_first_reply(qp, budget);
    if (state.fatal_request && state.replies.empty()) finish_refusal(qp);

    // An ACK that overtook a reply would tell the peer that the reply was lost.
    send_acknowledgement(qp, state.refused_duplicate, budget);
    send_acknowledgement(qp, state.acknowledgement, budget);
    if (state.has_more_to_send()) scheduler_.schedule(qp.responder_turn);
}

}  // namespace uroce
