// The side of a QP that carries out its peer's requests.
#pragma once

#include "roce_engine/transport/core.hpp"

namespace uroce::responder {

// How carrying out one packet went. Each refusal has the value of the NAK that it earns.
enum class Verdict : std::uint8_t {
    done = wire::syndrome::ack,
    no_receive = wire::syndrome::kind_rnr,
    too_early = wire::syndrome::sequence_error,
    invalid_request = wire::syndrome::invalid_request,
    access_error = wire::syndrome::access_error,
    operation_error = wire::syndrome::operation_error,
};

// Where a request's receive and memory are found.
struct Target {
    ReceiveQueue* receives;  // may be null
    Domain pd;
};

// responder_sequence.cpp

void handle_reliable_request(Core& core, QueuePair& qp, const wire::Packet& packet);
void handle_unreliable_request(Core& core, QueuePair& qp, const wire::Packet& packet);

// responder_messages.cpp

// Carries out a packet of a SEND or a WRITE. If the receive that is held is to blame for a refusal,
// `receive_status` says how it must complete.
Verdict take_segment(Core& core, QueuePair& qp, const Target& target, const wire::Packet& packet,
                     Status& receive_status);
// Completes the receive that is held, if there is one.
void fail_receive(Core& core, QueuePair& qp, Status status);
void handle_datagram(Core& core, QueuePair& qp, const wire::Packet& packet);
void flush(Core& core, QueuePair& qp);
// Gives up the receive that a message was arriving in, with no completion.
void abandon_receive(QueuePair& qp);

// responder_atomics.cpp

Verdict take_atomic(Core& core, QueuePair& qp, Domain pd, const wire::Packet& packet);
// With a READ response of no bytes, for a new request or a duplicate.
void answer_atomic_write(Core& core, QueuePair& qp, Psn psn);
void repeat_atomic(Core& core, QueuePair& qp, Psn psn);

// responder_replies.cpp

// For a new READ or a duplicate.
Verdict take_read(Core& core, QueuePair& qp, Domain pd, const wire::Packet& packet);
// However few the program granted, they suffice for one long READ that comes in pieces.
inline std::uint32_t reply_resources(const QueuePair& qp) {
    return std::clamp<std::uint32_t>(qp.attributes.responder_resources, SendWindow::most_pieces,
                                     abi::max_reads_in_flight);
}
// Even the least room holds so many new requests, and the peer may have to repeat them all.
inline std::uint32_t repeatable_replies(const QueuePair& qp) {
    return std::max(reply_resources(qp), 2 * SendWindow::most_pieces);
}
bool has_room_for_reply(const QueuePair& qp);
void queue_reply(Core& core, QueuePair& qp, const Reply& reply);
// Forgets the replies that have `psn` or a later one still to send.
void drop_replies_from(QueuePair& qp, Psn psn);
// For a QP in error, whose program may reuse its memory. The first unanswered READ gets a NAK.
void abandon_reads(Core& core, QueuePair& qp);
// Whether a READ with this key has yet to be answered for the first time.
bool has_read_to_answer(QueuePair& qp, Key key);
// The QP lives, since the duplicate may be a late copy of a READ that has long since completed.
void refuse_duplicate(Core& core, QueuePair& qp, Psn psn, std::uint8_t syndrome);
// For a READ response whose memory cannot be read.
void refuse_response(Core& core, QueuePair& qp, Psn psn, bool duplicate);
void queue_acknowledgement(Core& core, QueuePair& qp, Psn psn, std::uint8_t syndrome);
// Adds up to `packets` of replies and any ACK to the burst, and schedules a turn for the rest.
void take_turn(Core& core, QueuePair& qp, std::uint32_t packets);

inline bool allows(const QueuePair& qp, std::uint32_t access) {
    return (qp.attributes.access & access) != 0;
}

inline Target own_target(QueuePair& qp) {
    if (qp.shared_receives != nullptr) return {qp.shared_receives, qp.domain};
    return {qp.own_receives.work ? &qp.own_receives : nullptr, qp.domain};
}

}  // namespace uroce::responder
