// What the peer's Writes, Sends, Reads and atomics ask of the verbs core, and their responses.
#include "iwarp_engine/engine.hpp"
#include "verbs_core/memory/atomics.hpp"

namespace uroce::iwarp {
namespace {

using Denial = KeyTable::Denial;
using Reason = Stream::Wait::Reason;

constexpr unsigned most_guesses = 16;

// DDP refuses a Write, and has no code for missing rights. RDMAP refuses the other requests.
Cause cause_for(Denial denial, bool wraps, bool is_write) {
    switch (denial) {
        case Denial::unknown_key:
            return is_write ? Cause::unknown_sink_key : Cause::unknown_source_key;
        case Denial::not_this_qps:
            return is_write ? Cause::foreign_sink_key : Cause::foreign_source_key;
        case Denial::rights:
            return is_write ? Cause::unknown_sink_key : Cause::access_rights;
        case Denial::bounds:
            break;
    }
    if (wraps) return is_write ? Cause::sink_wraps : Cause::source_wraps;
    return is_write ? Cause::sink_bounds : Cause::source_bounds;
}

bool has_read_through(const Responses& responses, Key key) {
    return std::ranges::any_of(responses.owed, [key](const auto& response) {
        const auto* read = std::get_if<Responses::Read>(&response);
        return read != nullptr && read->rest.key == key;
    });
}

bool has_room_for_request(const Stream& stream) {
    return stream.responses.owed.size() < stream.terms.inbound_reads;
}

// Returns what the word held, or nothing on a fault. A program that keeps changing the word must
// not hold up the core, so in the end a masked operation is atomic only among the NIC's own.
std::optional<std::uint64_t> carry_out(const AtomicRequest& request, const Piece& word,
                                       Counters& counters) {
    using enum abi::WorkOpcode;
    if (!request.is_masked())
        return apply({request.adds() ? fetch_add : compare_swap, request.operand, request.compare},
                     word, counters);
    std::uint64_t guess = 0;
    for (unsigned tries = 0; tries != most_guesses; ++tries) {
        const auto held = apply({compare_swap, request.result_for(guess), guess}, word, counters);
        if (!held || *held == guess) return held;
        guess = *held;
    }
    if (!apply({fetch_add, request.result_for(guess) - guess}, word, counters)) return std::nullopt;
    return guess;
}

}  // namespace

// No key is checked for no bytes.
Engine::Verdict Engine::reach(const IwarpQp& qp, Key key, std::uint64_t address,
                              std::uint32_t length, std::uint32_t access, Extent& extent) {
    if (length == 0) return std::nullopt;
    const bool is_write = access == abi::access::remote_write;
    if (!qp.allows(access)) return cause_for(Denial::rights, false, is_write);
    extent = verbs_.remote_extent(qp.domain, qp, key, address, length, access);
    if (extent) return std::nullopt;
    return cause_for(verbs_.registry().keys().denial(qp.domain, qp.serial, key, access),
                     address + (length - 1) < address, is_write);
}

Engine::Verdict Engine::take_write(Stream& stream, const Header& header, Bytes payload) {
    IwarpQp& qp = *stream.qp;
    const auto length = static_cast<std::uint32_t>(payload.size());
    Extent extent;
    if (const Verdict cause =
            reach(qp, header.key, header.offset, length, abi::access::remote_write, extent))
        return cause;
    verbs_.placement.place({&qp, Side::responder, Status::flushed, {}}, extent, payload.data(),
                           header.last);
    Responses& responses = stream.responses;
    responses.written_bytes += length;
    if (!header.last) return std::nullopt;
    responses.last_write_bytes = std::exchange(responses.written_bytes, 0);
    if (responses.last_write_bytes != 0) ++counters_.rx_write_requests;
    return std::nullopt;
}

// Without a receive, the stream waits or is refused.
Engine::Verdict Engine::hold_receive(Stream& stream) {
    IwarpQp& qp = *stream.qp;
    if (Verbs::take_receive(qp, qp.receives.queue()) == ReceiveQueue::Taking::taken)
        return std::nullopt;
    if (!may_wait(stream, Reason::receive)) return Cause::no_buffer;
    ++counters_.out_of_buffer;
    ++qp.counters.out_of_buffer;
    return std::nullopt;
}

Engine::Verdict Engine::take_send(Stream& stream, const Header& header, Bytes payload) {
    IwarpQp& qp = *stream.qp;
    Responses& responses = stream.responses;
    if (const Verdict cause = hold_receive(stream); cause || !qp.receives.holds_one()) return cause;
    const auto fail = [&](Status status, Cause cause) {
        verbs_.note_receive_failure(qp, status);
        verbs_.fail_receive(qp, status);
        return cause;
    };
    const bool invalidating = header.last && invalidates(header.opcode);
    if (invalidating) {
        if (header.offset + payload.size() > qp.receives.held.sges.total_bytes())
            return fail(Status::local_length_error, Cause::too_long);
        if (has_read_through(responses, header.key) && may_wait(stream, Reason::earlier_reads))
            return std::nullopt;
        verbs_.lock_memory();
        if (!verbs_.registry().keys().invalidate_for_peer(qp.domain, qp.serial, header.key))
            return fail(Status::local_access_error, Cause::cannot_invalidate);
    }
    if (header.offset != 0 || !header.last || !verbs_.deliver_as_parcel(qp, {payload})) {
        const Status status =
            verbs_.scatter(qp, {}, responses.received_bytes, payload, header.last);
        if (status != Status::success)
            return fail(status, status == Status::local_length_error ? Cause::too_long
                                                                     : Cause::cannot_place);
    }
    responses.received_bytes += static_cast<std::uint32_t>(payload.size());
    if (!header.last) return std::nullopt;

    responses.last_write_bytes = 0;
    abi::Completion completion{.length = std::exchange(responses.received_bytes, 0),
                               .opcode = abi::CompletionOpcode::receive};
    if (invalidating) {
        completion.flags = abi::completion_flag::with_invalidate;
        completion.immediate = static_cast<std::uint32_t>(header.key);
    }
    verbs_.complete_receive(qp, completion, is_solicited(header.opcode));
    return std::nullopt;
}

Engine::Verdict Engine::take_immediate(Stream& stream, const Header& header,
                                       const ImmediateData& data) {
    IwarpQp& qp = *stream.qp;
    if (header.offset != 0) return Cause::unexpected_opcode;  // in the middle of a Send
    if (const Verdict cause = hold_receive(stream); cause || !qp.receives.holds_one()) return cause;
    verbs_.complete_receive(qp,
                            {.length = std::exchange(stream.responses.last_write_bytes, 0),
                             .immediate = wire::swap_bytes(data.value),
                             .opcode = abi::CompletionOpcode::receive_write_immediate,
                             .flags = abi::completion_flag::with_immediate},
                            is_solicited(header.opcode));
    return std::nullopt;
}

Engine::Verdict Engine::take_read(Stream& stream, const ReadRequest& request) {
    if (!has_room_for_request(stream)) return Cause::no_buffer;
    Extent extent;
    if (const Verdict cause = reach(*stream.qp, request.key, request.address, request.length,
                                    abi::access::remote_read, extent))
        return cause;
    ++counters_.rx_read_requests;
    stream.responses.owed.emplace_back(
        Responses::Read{request, stream.received_messages[request_queue] + 1});
    schedule(stream);
    return std::nullopt;
}

Engine::Verdict Engine::take_atomic(Stream& stream, const AtomicRequest& request) {
    IwarpQp& qp = *stream.qp;
    if (!has_room_for_request(stream)) return Cause::no_buffer;
    if (!request.is_known()) return Cause::unexpected_opcode;
    Extent extent;
    if (const Verdict cause = reach(qp, request.key, request.address, atomic_word_bytes,
                                    abi::access::remote_atomic, extent))
        return cause;
    const Piece word = extent.region->piece(extent.offset, extent.length);
    if ((request.address | word.address | reinterpret_cast<std::uintptr_t>(word.mapped)) %
            atomic_word_bytes !=
        0)
        return Cause::broken_request;

    // Earlier Writes land first. If one of them fails, that ends the stream.
    verbs_.placement.flush();
    if (!qp.can_receive()) return std::nullopt;
    verbs_.lock_memory();
    const std::optional<std::uint64_t> original = carry_out(request, word, counters_);
    if (!original) return Cause::local_failure;
    ++counters_.rx_atomic_requests;
    if (Mailbox* mailbox = extent.region->mailbox) mailbox->note_news();
    stream.responses.owed.emplace_back(AtomicResponse{request.id, *original});
    schedule(stream);
    return std::nullopt;
}

// Writes one FPDU. A READ's key is checked for each, since its region may go at any time.
Engine::Verdict Engine::write_response(Stream& stream) {
    auto& owed = stream.responses.owed;
    if (const auto* atomic = std::get_if<AtomicResponse>(&owed.front())) {
        batch_.add_message(
            {.opcode = Opcode::atomic_response, .sequence = ++stream.sent_messages[atomic_queue]},
            *atomic, std::nullopt);
        owed.pop_front();
        return std::nullopt;
    }
    auto& [rest, sequence, begun] = std::get<Responses::Read>(owed.front());
    Header header{
        .opcode = Opcode::read_response, .key = rest.sink_key, .offset = rest.sink_address};
    const std::uint32_t length = std::min(rest.length, payload_room(stream, header));
    header.last = length == rest.length;
    Extent extent;
    if (const Verdict cause =
            reach(*stream.qp, rest.key, rest.address, length, abi::access::remote_read, extent))
        return cause;
    batch_.read(extent, batch_.add(header, length, std::nullopt));
    begun = true;
    rest.sink_address += length;
    rest.address += length;
    rest.length -= length;
    if (header.last) owed.pop_front();
    if (stream.wait && stream.wait->reason == Reason::earlier_reads)
        stream.wait->until = verbs_.now + longest_wait;
    return std::nullopt;
}

}  // namespace uroce::iwarp
