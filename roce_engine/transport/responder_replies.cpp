// What a responder sends: READ responses, atomic results, ACKs and NAKs, all in PSN order.
#include "roce_engine/transport/qp_errors.hpp"
#include "roce_engine/transport/responder.hpp"

namespace uroce::responder {
namespace {

namespace syndrome = wire::syndrome;
using wire::Code;

std::uint32_t resources(const QueuePair& qp) {
    return std::max<std::uint32_t>(qp.attributes.responder_resources, 1);
}

// Larger for earlier PSNs. Unlike a comparison, it holds for a READ of half of all PSNs.
std::uint32_t age(const QueuePair& qp, Psn psn) {
    return qp.responder.expected.since(psn);
}

void erase_reply(ResponderState& state, std::uint32_t position) {
    if (state.replies[position].duplicate) --state.duplicate_replies;
    state.replies.erase(position);
}

std::uint32_t oldest_duplicate(ResponderState& state) {
    std::uint32_t position = 0;
    while (!state.replies[position].duplicate) ++position;
    return position;
}

// A duplicate may be a retry, or an old packet that the network delivered late. So it never
// cancels other replies, and it takes no resources from new requests.
void queue_duplicate(QueuePair& qp, Reply reply) {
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
    }
    if (state.duplicate_replies >= resources(qp) || state.replies.full()) {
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

void open_response(Core& core, QueuePair& qp, Code code, wire::TransportHeaders headers,
                   std::uint32_t payload_bytes) {
    headers.opcode = wire::opcode(qp.service(), code);
    core.burst.open(qp.route, headers, payload_bytes, {&qp, Side::responder, headers.psn.value()});
}

Code read_response_code(bool first, bool last) {
    if (first) return last ? Code::read_response_only : Code::read_response_first;
    return last ? Code::read_response_last : Code::read_response_middle;
}

// Sends the next packet of the first reply.
void send_reply_packet(Core& core, QueuePair& qp) {
    Reply& reply = qp.responder.replies.front();
    const wire::TransportHeaders headers{.syndrome = syndrome::ack,
                                         .psn = reply.first + reply.sent_packets,
                                         .msn = reply.msn,
                                         .atomic_value = reply.address_or_value};
    const std::uint32_t offset = reply.sent_packets * qp.mtu();
    const std::uint32_t bytes = std::min(reply.length - offset, qp.mtu());
    const bool last = offset + bytes == reply.length;

    Extent extent;
    if (bytes != 0) {
        extent = core.remote_extent(reply.pd, qp, reply.key, reply.address_or_value + offset, bytes,
                                    abi::access::remote_read);
        if (!extent) return refuse_request(core, qp, headers.psn, syndrome::access_error, false);
    }
    open_response(core, qp,
                  reply.atomic ? Code::atomic_acknowledge : read_response_code(offset == 0, last),
                  headers, bytes);
    core.burst.append(extent);
    core.burst.close();
    ++reply.sent_packets;
    if (last) erase_reply(qp.responder, 0);
}

}  // namespace

Verdict take_read(Core& core, QueuePair& qp, Domain pd, const wire::Packet& packet) {
    const ResponderState& state = qp.responder;
    const wire::Reth reth = packet.reth();
    const bool duplicate = packet.psn() != state.expected;
    // A duplicate that reaches past what we have seen repeats no READ of ours.
    if (duplicate && qp.packets_for(reth.length) > age(qp, packet.psn())) return Verdict::done;
    if (!allows(qp, abi::access::remote_read) || reth.length > abi::max_message_bytes ||
        packet.payload_bytes() != 0 || (!duplicate && !has_room_for_reply(qp))) {
        return Verdict::invalid_request;
    }
    if (reth.length != 0 && !core.remote_extent(pd, qp, reth.key, reth.address, reth.length,
                                                abi::access::remote_read)) {
        return Verdict::access_error;
    }
    if (!duplicate) ++core.counters.rx_read_requests;
    queue_reply(core, qp,
                {.first = packet.psn(),
                 .msn = state.msn + (duplicate ? 0 : 1),
                 .address_or_value = reth.address,
                 .pd = pd,
                 .key = reth.key,
                 .length = reth.length,
                 .duplicate = duplicate});
    return Verdict::done;
}

bool has_room_for_reply(const QueuePair& qp) {
    return !qp.responder.replies.full() || qp.responder.duplicate_replies != 0;
}

void queue_reply(Core& core, QueuePair& qp, const Reply& reply) {
    const bool was_idle = qp.responder.replies.empty();
    if (reply.duplicate) {
        queue_duplicate(qp, reply);
    } else {
        if (qp.responder.replies.full()) erase_reply(qp.responder, oldest_duplicate(qp.responder));
        qp.responder.replies.push_back(reply);
    }
    if (was_idle) core.ready.push_back(qp.responder_turn);
}

void drop_replies_from(QueuePair& qp, Psn psn) {
    ResponderState& state = qp.responder;
    for (std::uint32_t i = state.replies.size(); i-- != 0;) {
        const Reply& reply = state.replies[i];
        const Psn last = reply.first + (qp.packets_for(reply.length) - 1);
        if (age(qp, last) <= age(qp, psn)) erase_reply(state, i);
    }
}

void queue_acknowledgement(Core& core, QueuePair& qp, Psn psn, std::uint8_t code) {
    qp.responder.acknowledgement = {{psn, code}};
    if (qp.responder_turn.linked()) return;
    (qp.responder.replies.empty() ? core.acknowledging : core.ready).push_back(qp.responder_turn);
}

void take_turn(Core& core, QueuePair& qp, std::uint32_t packets) {
    if (!core.has_open_route(qp.responder_turn)) return;
    ResponderState& state = qp.responder;
    std::uint32_t budget = std::min(packets, core.burst.room());
    for (; budget != 0 && !state.replies.empty(); --budget) send_reply_packet(core, qp);

    // An ACK that overtook a reply would tell the peer that the reply was lost.
    if (budget != 0 && state.acknowledgement) {
        const auto [psn, code] = *std::exchange(state.acknowledgement, std::nullopt);
        open_response(core, qp, Code::acknowledge, {.syndrome = code, .psn = psn, .msn = state.msn},
                      0);
        core.burst.close();
    }
    if (state.acknowledgement || !state.replies.empty()) core.schedule(qp.responder_turn);
}

}  // namespace uroce::responder
