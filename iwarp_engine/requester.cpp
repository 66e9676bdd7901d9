// How the program's requests become messages, and how they complete. iWARP has no acknowledgements,
// so a Send or a Write has completed once TCP has its bytes.
#include "iwarp_engine/engine.hpp"
#include "verbs_core/memory/atomics.hpp"

namespace uroce::iwarp {
namespace {

using abi::WorkOpcode;

bool has_flag(const abi::SendEntry& entry, std::uint8_t flag) {
    return (entry.flags & flag) != 0;
}

Opcode opcode_of_send(const abi::SendEntry& entry) {
    const bool solicited = has_flag(entry, abi::send_flag::solicited);
    if (entry.opcode == WorkOpcode::send) return solicited ? Opcode::send_solicited : Opcode::send;
    return solicited ? Opcode::send_solicited_invalidate : Opcode::send_invalidate;
}

Header header_at(const Stream& stream, const abi::SendEntry& entry, std::uint32_t offset) {
    if (abi::is_write(entry.opcode))
        return {.opcode = Opcode::write,
                .key = Key{entry.remote.key},
                .offset = entry.remote.address + offset};
    const Opcode opcode = opcode_of_send(entry);
    return {.opcode = opcode,
            .key = Key{invalidates(opcode) ? entry.immediate : 0},
            .offset = offset,
            .sequence = stream.sent_messages[send_queue] + 1};
}

Batch::Origin origin_of_next(const Stream& stream) {
    return static_cast<std::uint32_t>(stream.requests.written.size());
}

Status status_for(Cause cause) {
    if (concerns_access(cause)) return Status::remote_access_error;
    return is_senders_own_failure(cause) ? Status::remote_operation_error
                                         : Status::remote_invalid_request;
}

}  // namespace

// None begins if the next has yet to be posted, must wait for answers, or fails.
void Engine::begin_request(Stream& stream) {
    IwarpQp& qp = *stream.qp;
    Requests& requests = stream.requests;
    const auto index = static_cast<std::uint32_t>(qp.sends.head() + requests.written.size());
    if (requests.failure != Status::success || !qp.sends.is_posted(index)) return;
    SendWork& work = requests.begun.emplace();
    qp.sends.read(index, work);
    const WorkOpcode opcode = work.entry.opcode;
    const bool must_wait =
        requests.unanswered != 0 &&
        (has_flag(work.entry, abi::send_flag::fence) ||
         (awaits_data(opcode) && requests.unanswered >= stream.terms.outbound_reads));
    if (!must_wait) {
        const bool is_impossible =
            abi::iwarp_lacks(opcode) || (awaits_data(opcode) && stream.terms.outbound_reads == 0);
        requests.failure =
            is_impossible ? Status::local_qp_operation_error : verbs_.start_send(qp, work);
    }
    if (must_wait || requests.failure != Status::success) requests.begun.reset();
}

// Takes one step with the request that has begun.
void Engine::write_request(Stream& stream, const SendWork& work) {
    Requests& requests = stream.requests;
    const abi::SendEntry& entry = work.entry;
    const bool is_local = abi::is_local(entry.opcode);
    if (awaits_data(entry.opcode)) {
        write_question(stream, work);
    } else if (!is_local && !write_payload(stream, work)) {
        return;
    }
    if (entry.opcode == WorkOpcode::write_with_immediate) {
        const Opcode opcode = has_flag(entry, abi::send_flag::solicited)
                                  ? Opcode::immediate_solicited
                                  : Opcode::immediate;
        batch_.add_message({.opcode = opcode, .sequence = ++stream.sent_messages[send_queue]},
                           ImmediateData{wire::swap_bytes(entry.immediate)},
                           origin_of_next(stream));
    }
    const SendSummary summary{entry.opcode,
                              is_local ? 0 : static_cast<std::uint32_t>(work.length()),
                              has_flag(entry, abi::send_flag::signalled)};
    requests.written.push_back({summary, stream.sent_messages[request_queue]});
    requests.begun.reset();
    requests.begun_bytes = 0;
}

void Engine::write_question(Stream& stream, const SendWork& work) {
    const abi::SendEntry::Remote& remote = work.entry.remote;
    const std::uint32_t sequence = ++stream.sent_messages[request_queue];
    const Key key{remote.key};
    ++stream.requests.unanswered;
    if (work.entry.opcode == WorkOpcode::read) {
        const ReadRequest read{sink_key_for(sequence), 0, static_cast<std::uint32_t>(work.length()),
                               key, remote.address};
        return batch_.add_message({.opcode = Opcode::read_request, .sequence = sequence}, read,
                                  origin_of_next(stream));
    }
    const AtomicRequest atomic =
        work.entry.opcode == WorkOpcode::fetch_add
            ? AtomicRequest{AtomicRequest::fetch_add, sequence, key, remote.address,
                            remote.compare_or_add,    0}
            : AtomicRequest{AtomicRequest::compare_swap,
                            sequence,
                            key,
                            remote.address,
                            remote.swap,
                            UINT64_MAX,
                            remote.compare_or_add};
    batch_.add_message({.opcode = Opcode::atomic_request, .sequence = sequence}, atomic,
                       origin_of_next(stream));
}

// Writes one FPDU of a Send or a Write, and says whether that was the last.
bool Engine::write_payload(Stream& stream, const SendWork& work) {
    const std::uint32_t offset = stream.requests.begun_bytes;
    const auto left = static_cast<std::uint32_t>(work.length() - offset);
    Header header = header_at(stream, work.entry, offset);
    const std::uint32_t length = std::min(left, payload_room(stream, header));
    header.last = length == left;
    std::byte* payload = batch_.add(header, length, origin_of_next(stream));

    const std::byte* in_ring = work.inline_data != nullptr ? work.inline_data : work.carried;
    if (in_ring != nullptr) std::memcpy(payload, in_ring + offset, length);
    if (work.carried != nullptr) counters_.bytes_copied += length;
    const auto read = [&](const Extent& extent, std::uint32_t done) {
        if (in_ring == nullptr) batch_.read(extent, payload + done);
    };
    if (work.inline_data == nullptr &&
        !verbs_.registry().keys().for_each_extent(stream.qp->domain, work.sges.list(), offset,
                                                  length, 0, read)) {
        batch_.spoil();
    }
    stream.requests.begun_bytes += length;
    if (header.last && !header.tagged) ++stream.sent_messages[send_queue];
    return header.last;
}

void Engine::complete_requests(Stream& stream) {
    IwarpQp& qp = *stream.qp;
    Requests& requests = stream.requests;
    for (; requests.taken_by_tcp != 0 && !awaits_data(requests.written.front().summary.opcode);
         --requests.taken_by_tcp) {
        verbs_.complete_send(qp, requests.written.front().summary, Status::success);
        requests.written.pop_front();
    }
    if (!requests.written.empty() || requests.failure == Status::success) return;
    write_farewell(stream, Cause::local_failure);
    verbs_.complete_send(qp, {}, requests.failure);
    verbs_.stop_after_send_error(qp, requests.failure);
}

// The request that the next answer is for, or null. The peer has evidently had those before it,
// even if TCP has yet to take the rest of their batch, so they complete.
const Requests::Written* Engine::awaited_by(Stream& stream) {
    Requests& requests = stream.requests;
    const auto awaited = std::ranges::find_if(
        requests.written, [](const auto& request) { return awaits_data(request.summary.opcode); });
    if (awaited == requests.written.end()) return nullptr;
    requests.taken_by_tcp =
        std::max<std::size_t>(requests.taken_by_tcp, awaited - requests.written.begin() + 1);
    complete_requests(stream);
    return &requests.written.front();
}

// The bytes have been found to fit the oldest request.
Engine::Verdict Engine::take_answer(Stream& stream, Bytes bytes, bool last) {
    IwarpQp& qp = *stream.qp;
    Requests& requests = stream.requests;
    const SendSummary summary = requests.written.front().summary;
    if (!verbs_.scatter_answer(qp, requests.answered_bytes, bytes, summary.length)) {
        verbs_.note_failure(qp, abi::QpFailure::send_protection_error);
        verbs_.complete_send(qp, summary, Status::local_protection_error);
        return Cause::cannot_place;
    }
    requests.answered_bytes =
        last ? 0 : requests.answered_bytes + static_cast<std::uint32_t>(bytes.size());
    if (!last) return std::nullopt;
    verbs_.complete_send(qp, summary, Status::success);
    requests.written.pop_front();
    --requests.taken_by_tcp;
    --requests.unanswered;
    complete_requests(stream);
    schedule(stream);
    return std::nullopt;
}

Engine::Verdict Engine::take_read_response(Stream& stream, const Header& header, Bytes payload) {
    const Requests::Written* read = awaited_by(stream);
    if (read == nullptr || read->summary.opcode != WorkOpcode::read)
        return Cause::unexpected_opcode;
    const std::uint32_t answered = stream.requests.answered_bytes;
    const std::uint32_t left = read->summary.length - answered;
    if (!payload.empty() && header.key != sink_key_for(read->sequence))
        return Cause::unknown_sink_key;
    if ((!payload.empty() && header.offset != answered) || payload.size() > left ||
        (header.last && payload.size() != left))
        return Cause::sink_bounds;
    return take_answer(stream, payload, header.last);
}

Engine::Verdict Engine::take_atomic_response(Stream& stream, const AtomicResponse& response) {
    const Requests::Written* atomic = awaited_by(stream);
    if (atomic == nullptr || !abi::is_atomic(atomic->summary.opcode))
        return Cause::unexpected_opcode;
    if (response.id != atomic->sequence) return Cause::broken_request;
    const Verdict verdict =
        take_answer(stream, std::as_bytes(std::span(&response.original, 1)), true);
    verbs_.placement.flush();  // while `response` exists
    return verdict;
}

// A Send or a Write that the peer refuses has completed already, so only an event can tell of it.
void Engine::take_terminate(Stream& stream, const Terminate& terminate) {
    IwarpQp& qp = *stream.qp;
    ++counters_.rx_terminates;
    const Status status = status_for(terminate.cause);
    const auto& written = stream.requests.written;
    const auto refused = std::ranges::find_if(written, [&](const Requests::Written& request) {
        const std::optional<Header>& culprit = terminate.culprit;
        return awaits_data(request.summary.opcode) && culprit && !culprit->tagged &&
               culprit->queue == request_queue && culprit->sequence == request.sequence;
    });
    if (refused == written.end()) {
        verbs_.raise_event(qp, concerns_access(terminate.cause)
                                   ? abi::AsyncEventType::qp_access_error
                                   : abi::AsyncEventType::qp_fatal);
    } else {
        for (auto earlier = written.begin(); earlier != refused; ++earlier)
            verbs_.complete_send(qp, earlier->summary, Status::flushed);
        verbs_.complete_send(qp, refused->summary, status);
    }
    verbs_.stop_after_send_error(qp, status);
}

}  // namespace uroce::iwarp
