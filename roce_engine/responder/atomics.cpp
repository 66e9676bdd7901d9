// Compare-and-swap, fetch-and-add and atomic write, each carried out exactly once.
#include "verbs_core/memory/atomics.hpp"
#include "roce_engine/responder/responder.hpp"

namespace uroce {
namespace {

using wire::Operation;

// The word that a request names, and what is to be done to it.
struct AtomicRequest {
    std::uint64_t address;
    Key key;
    AtomicOperation operation;
};

std::optional<AtomicRequest> parse(const wire::Packet& packet) {
    using enum abi::WorkOpcode;
    if (packet.traits().operation != Operation::atomic_write) {
        if (packet.payload_bytes() != 0) return std::nullopt;
        const wire::AtomicEth eth = packet.atomic_eth();
        const bool adds = packet.traits().operation == Operation::fetch_add;
        return AtomicRequest{
            eth.address, eth.key, {adds ? fetch_add : compare_swap, eth.swap_or_add, eth.compare}};
    }
    const wire::Reth reth = packet.reth();
    if (reth.length != wire::atomic_bytes || packet.payload_bytes() != reth.length)
        return std::nullopt;
    return AtomicRequest{
        reth.address, reth.key, {atomic_write, wire::load<std::uint64_t>(packet.payload().data())}};
}

}  // namespace

void Responder::queue_result(RoceQp& qp, const AtomicResult& result, bool duplicate) {
    queue_reply(qp, {.first = result.psn,
                     .msn = qp.responder.msn + (duplicate ? 0 : 1),
                     .address_or_value = result.original,
                     .atomic = true,
                     .duplicate = duplicate});
}

[[gnu::noinline]] Verdict Responder::take_atomic(RoceQp& qp, Domain pd,
                                                 const wire::Packet& packet) {
    const std::optional<AtomicRequest> request = parse(packet);
    const bool is_write = packet.traits().operation == Operation::atomic_write;
    const std::uint32_t access = is_write ? abi::access::remote_write : abi::access::remote_atomic;
    if (!request || !qp.allows(access) || request->address % wire::atomic_bytes != 0 ||
        !has_room_for_reply(qp)) {
        return Verdict::invalid_request;
    }
    const Extent extent =
        verbs_.remote_extent(pd, qp, request->key, request->address, wire::atomic_bytes, access);
    if (!extent) return Verdict::access_error;

    // Earlier WRITEs land first. If one of them fails, the QP is stopped at that PSN.
    verbs_.placement.flush();
    if (qp.fault(Side::responder)) return Verdict::done;
    if (qp.fault(Side::requester)) return Verdict::operation_error;

    verbs_.lock_memory();
    const Piece piece = extent.region->piece(extent.offset, extent.length);
    const auto mapped = reinterpret_cast<std::uintptr_t>(piece.mapped);
    if ((piece.address | mapped) % wire::atomic_bytes != 0) return Verdict::invalid_request;
    const std::optional<std::uint64_t> original = apply(request->operation, piece, counters_);
    if (!original) return Verdict::access_error;
    ++counters_.rx_atomic_requests;
    if (Mailbox* mailbox = extent.region->mailbox) mailbox->note_news();
    if (is_write) {
        answer_atomic_write(qp, packet.psn());
        return Verdict::done;
    }

    FixedQueue<AtomicResult>& results = qp.responder.atomic_results;
    if (results.full()) results.pop_front();
    results.push_back({packet.psn(), *original});
    queue_result(qp, {packet.psn(), *original}, false);
    return Verdict::done;
}

// rxe frees the request's share of max_rd_atomic only on a response with this very PSN, so an ACK
// that covered several would stall it.
void Responder::answer_atomic_write(RoceQp& qp, Psn psn) {
    if (qp.responder.is_selective()) return;  // the report says as much
    const bool duplicate = psn != qp.responder.expected;
    queue_reply(
        qp, {.first = psn, .msn = qp.responder.msn + (duplicate ? 0 : 1), .duplicate = duplicate});
}

// A result that is no longer kept belongs to a request that the peer has already completed.
void Responder::repeat_atomic(RoceQp& qp, Psn psn) {
    FixedQueue<AtomicResult>& results = qp.responder.atomic_results;
    for (std::uint32_t i = results.size(); i-- != 0;) {
        if (results[i].psn == psn) return queue_result(qp, results[i], true);
    }
}

}  // namespace uroce
