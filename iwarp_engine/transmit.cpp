// What a stream sends in its turn.
#include "iwarp_engine/engine.hpp"

namespace uroce::iwarp {
namespace {

// Some adapters take a key of 0 for something special, even with no bytes.
constexpr Header ready_signal{.opcode = Opcode::write, .key = Key{1}};

bool has_begun_response(const Responses& responses) {
    if (responses.owed.empty()) return false;
    const auto* read = std::get_if<Responses::Read>(&responses.owed.front());
    return read != nullptr && read->begun;
}

// The requests that were written after that one are lost with it.
void fail_from(Requests& requests, std::uint32_t index) {
    requests.written.resize(index);
    requests.begun.reset();
    requests.failure = Status::local_protection_error;
}

// A Terminate quotes a READ that has been cut off as a request for the rest of it (RFC 5040,
// section 4.8).
std::vector<std::byte> fpdu_asking_for(const Responses::Read& read) {
    const Header header{.opcode = Opcode::read_request, .sequence = read.sequence};
    std::vector<std::byte> fpdu(fpdu_bytes_for(header.bytes() + ReadRequest::bytes));
    encode(read.rest, header.write(fpdu.data(), ReadRequest::bytes));
    return fpdu;
}

}  // namespace

std::uint32_t Engine::payload_room(const Stream& stream, const Header& header) {
    const std::size_t overhead = length_field_bytes + header.bytes() + crc_bytes;
    return std::min(static_cast<std::uint32_t>(stream.fpdu_bytes - overhead),
                    Batch::max_payload_bytes);
}

// One message ends before the next begins, since not every peer can take them interleaved. No
// response follows a request in a batch, so none is lost if that request's memory faults.
Engine::Verdict Engine::fill_batch(Stream& stream) {
    std::optional<SendWork>& request = stream.requests.begun;
    const Responses& responses = stream.responses;
    if (std::exchange(stream.terms.start, Terms::Start::at_once) == Terms::Start::by_saying_ready &&
        !request && !has_begun_response(responses))
        batch_.add(ready_signal, 0, std::nullopt);
    const bool holds_up_responses = request && !responses.owed.empty();
    if (!request) {
        while (batch_.has_room() && (stream.requests_are_due ? has_begun_response(responses)
                                                             : !responses.owed.empty())) {
            if (const Verdict cause = write_response(stream)) return cause;
        }
        stream.requests_are_due = !batch_.has_room();
    }
    while (batch_.has_room()) {
        if (!request && !holds_up_responses) begin_request(stream);
        if (!request) break;
        write_request(stream, *request);
    }
    stream.has_more = !batch_.has_room() || !responses.owed.empty();
    return std::nullopt;
}

Bytes Engine::transmit(Stream& stream, Time now) {
    verbs_.now = now;
    stream.unlink();
    stream.awaits_tcp = true;
    IwarpQp& qp = *stream.qp;
    const Verdict cause = fill_batch(stream);
    const Batch::Sealed batch = batch_.seal(stream.terms.crc);
    if (batch.fault && *batch.fault) {
        fail_from(stream.requests, **batch.fault);
    } else if (batch.fault) {
        refuse(stream, Cause::local_failure, {});
    } else if (cause) {
        const auto& read = std::get<Responses::Read>(stream.responses.owed.front());
        refuse(stream, *cause, segment_in(fpdu_asking_for(read).data()));
    }
    counters_.port_xmit_packets += batch.fpdus;
    qp.counters.tx_packets += batch.fpdus;
    counters_.port_xmit_bytes += batch.bytes.size();
    qp.counters.tx_bytes += batch.bytes.size();
    finish_call();
    return batch.bytes;
}

void Engine::handle_taken(Stream& stream, Time now) {
    if (!stream.is_open()) return;
    verbs_.now = now;
    stream.awaits_tcp = false;
    stream.requests.taken_by_tcp = stream.requests.written.size();
    complete_requests(stream);
    if (std::exchange(stream.has_more, false)) schedule(stream);
    finish_call();
}

}  // namespace uroce::iwarp
