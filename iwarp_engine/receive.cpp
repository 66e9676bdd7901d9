// From a peer's bytes to its messages. An FPDU is checked whole before any of it is placed.
#include "iwarp_engine/engine.hpp"

namespace uroce::iwarp {
namespace {

// For a message that fills exactly one segment.
template <typename Message>
std::optional<Cause> with_message(const Header& header, Bytes payload, const auto& take) {
    if (payload.size() > Message::bytes) return Cause::too_long;
    if (payload.size() < Message::bytes || !header.last) return Cause::broken_request;
    return take(decode<Message>(payload.data()));
}

}  // namespace

std::span<std::byte> Engine::room_for(Stream& stream) {
    assert(stream.is_open() && !stream.wait);
    intake_.turn_to(stream.unread);
    return intake_.room();
}

void Engine::receive(Stream& stream, std::size_t count, Time now) {
    verbs_.now = now;
    intake_.add(count);
    stream.has_heard = true;
    IwarpQp& qp = *stream.qp;
    while (qp.can_receive()) {
        const Bytes fpdu = first_fpdu(intake_.bytes());
        if (fpdu.empty()) break;
        if (const Verdict cause = take(stream, fpdu))
            refuse(stream, *cause, segment_in(fpdu.data()));
        if (stream.wait) break;
        stream.waited_in_vain = false;
        intake_.consume(fpdu.size());
        ++counters_.port_rcv_packets;
        ++qp.counters.rx_packets;
        counters_.port_rcv_bytes += fpdu.size();
        qp.counters.rx_bytes += fpdu.size();
    }
    finish_call();
}

bool Engine::try_again(Stream& stream, Time now) {
    if (!stream.wait) return false;
    IwarpQp& qp = *stream.qp;
    const bool is_over =
        stream.wait->reason == Stream::Wait::Reason::receive
            ? Verbs::take_receive(qp, qp.receives.queue()) == ReceiveQueue::Taking::taken
            : stream.responses.owed.empty();
    if (!is_over && now < stream.wait->until) return false;
    stream.wait.reset();
    stream.waited_in_vain = !is_over;
    intake_.turn_to(stream.unread);
    receive(stream, 0, now);
    return true;
}

// If so, the wait has begun.
bool Engine::may_wait(Stream& stream, Stream::Wait::Reason reason) {
    if (stream.waited_in_vain) return false;
    stream.wait = {reason, verbs_.now + longest_wait};
    return true;
}

// The checks are those of RFC 5041, section 7.1, and then of RFC 5040, section 7.2.
Engine::Verdict Engine::take(Stream& stream, Bytes fpdu) {
    if (stream.terms.awaits_peer()) {
        stream.terms.start = Terms::Start::at_once;
        schedule(stream);
    }
    if (stream.terms.crc && !has_good_crc(fpdu)) return Cause::bad_crc;
    const Bytes segment = segment_in(fpdu.data());
    const std::optional<Header> header = Header::of(segment);
    if (!header) return Cause::bad_length;
    if (header->ddp_version != protocol_version)
        return header->tagged ? Cause::tagged_version : Cause::untagged_version;
    if (!header->tagged && header->queue >= queue_count) return Cause::wrong_queue;
    if (header->rdmap_version != protocol_version) return Cause::rdmap_version;
    if (header->opcode > Opcode::atomic_response || header->tagged != is_tagged(header->opcode))
        return Cause::unexpected_opcode;

    const Bytes payload = segment.subspan(header->bytes());
    if (header->opcode == Opcode::write) return take_write(stream, *header, payload);
    if (header->opcode == Opcode::read_response)
        return take_read_response(stream, *header, payload);
    if (header->queue != queue_of(header->opcode)) return Cause::wrong_queue;
    if (header->opcode == Opcode::terminate) {
        take_terminate(stream, Terminate::of(payload));
        return std::nullopt;
    }
    std::uint32_t& received = stream.received_messages[header->queue];
    if (header->sequence != received + 1) return Cause::wrong_sequence;
    if (header->offset != (header->queue == send_queue ? stream.responses.received_bytes : 0))
        return Cause::wrong_offset;
    const Verdict verdict = take_untagged(stream, *header, payload);
    if (header->last && !stream.wait) ++received;
    return verdict;
}

Engine::Verdict Engine::take_untagged(Stream& stream, const Header& header, Bytes payload) {
    switch (header.opcode) {
        case Opcode::read_request:
            return with_message<ReadRequest>(
                header, payload, [&](const auto& request) { return take_read(stream, request); });
        case Opcode::atomic_request:
            return with_message<AtomicRequest>(
                header, payload, [&](const auto& request) { return take_atomic(stream, request); });
        case Opcode::atomic_response:
            return with_message<AtomicResponse>(header, payload, [&](const auto& response) {
                return take_atomic_response(stream, response);
            });
        case Opcode::immediate:
        case Opcode::immediate_solicited:
            return with_message<ImmediateData>(header, payload, [&](const auto& data) {
                return take_immediate(stream, header, data);
            });
        default:
            return take_send(stream, header, payload);
    }
}

}  // namespace uroce::iwarp
