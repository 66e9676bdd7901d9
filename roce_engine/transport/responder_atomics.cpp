// Compare-and-swap, fetch-and-add and atomic write, each carried out exactly once.
#include "roce_engine/transport/responder.hpp"

namespace uroce::responder {
namespace {

using wire::Operation;

struct AtomicRequest {
    Operation operation;
    wire::AtomicEth operands;
};

std::optional<AtomicRequest> parse(const wire::Packet& packet) {
    const Operation operation = packet.traits().operation;
    if (operation != Operation::atomic_write) {
        if (packet.payload_bytes() != 0) return std::nullopt;
        return AtomicRequest{operation, packet.atomic_eth()};
    }
    const wire::Reth reth = packet.reth();
    if (reth.length != wire::atomic_bytes || packet.payload_bytes() != reth.length)
        return std::nullopt;
    return AtomicRequest{
        operation, {reth.address, reth.key, wire::load<std::uint64_t>(packet.payload().data())}};
}

// Returns what the word held.
std::uint64_t apply(const AtomicRequest& request, std::uint64_t& word) {
    const std::atomic_ref<std::uint64_t> target(word);
    const std::uint64_t operand = request.operands.swap_or_add;
    if (request.operation == Operation::fetch_add) return target.fetch_add(operand);
    if (request.operation == Operation::atomic_write) return target.exchange(operand);
    std::uint64_t original = request.operands.compare;
    target.compare_exchange_strong(original, operand);
    return original;
}

std::optional<std::uint64_t> apply(Counters& counters, const AtomicRequest& request,
                                   const Piece& piece) {
    if (piece.span != nullptr && piece.length == wire::atomic_bytes) {
        const std::uint64_t original =
            apply(request, *reinterpret_cast<std::uint64_t*>(piece.mapped));
        if (piece.span->intact()) {
            counters.bytes_mapped += wire::atomic_bytes;
            return original;
        }
    }
    // Atomic only among the NIC's own operations, which is all that IBV_ATOMIC_HCA promises.
    std::uint64_t word = 0;
    const Copy copy{reinterpret_cast<std::byte*>(&word), piece.address, wire::atomic_bytes};
    if (piece.space->read({&copy, 1}) != 1) return std::nullopt;
    const std::uint64_t original = apply(request, word);
    if (word != original && piece.space->write({&copy, 1}) != 1) return std::nullopt;
    counters.bytes_copied += wire::atomic_bytes;
    return original;
}

void queue_result(Core& core, QueuePair& qp, const AtomicResult& result, bool duplicate) {
    queue_reply(core, qp,
                {.first = result.psn,
                 .msn = qp.responder.msn + (duplicate ? 0 : 1),
                 .address_or_value = result.original,
                 .atomic = true,
                 .duplicate = duplicate});
}

}  // namespace

Verdict take_atomic(Core& core, QueuePair& qp, Domain pd, const wire::Packet& packet) {
    const std::optional<AtomicRequest> request = parse(packet);
    const bool is_write = packet.traits().operation == Operation::atomic_write;
    const std::uint32_t access = is_write ? abi::access::remote_write : abi::access::remote_atomic;
    if (!request || !allows(qp, access) || request->operands.address % wire::atomic_bytes != 0 ||
        !has_room_for_reply(qp)) {
        return Verdict::invalid_request;
    }
    const Extent extent = core.remote_extent(pd, qp, request->operands.key,
                                             request->operands.address, wire::atomic_bytes, access);
    if (!extent) return Verdict::access_error;

    // Earlier WRITEs land first. If one of them fails, the QP is stopped at that PSN.
    core.placement.flush();
    if (qp.fault(Side::responder)) return Verdict::done;
    if (qp.fault(Side::requester)) return Verdict::operation_error;

    core.lock_memory();
    const Piece piece = extent.region->piece(extent.offset, extent.length);
    const auto mapped = reinterpret_cast<std::uintptr_t>(piece.mapped);
    if ((piece.address | mapped) % wire::atomic_bytes != 0) return Verdict::invalid_request;
    const std::optional<std::uint64_t> original = apply(core.counters, *request, piece);
    if (!original) return Verdict::access_error;
    ++core.counters.rx_atomic_requests;
    if (is_write) {
        answer_atomic_write(core, qp, packet.psn());
        return Verdict::done;
    }

    FixedQueue<AtomicResult>& results = qp.responder.atomic_results;
    if (results.full()) results.pop_front();
    results.push_back({packet.psn(), *original});
    queue_result(core, qp, {packet.psn(), *original}, false);
    return Verdict::done;
}

// rxe frees the request's share of max_rd_atomic only on a response with this very PSN, so an ACK
// that covered several would stall it.
void answer_atomic_write(Core& core, QueuePair& qp, Psn psn) {
    const bool duplicate = psn != qp.responder.expected;
    queue_reply(
        core, qp,
        {.first = psn, .msn = qp.responder.msn + (duplicate ? 0 : 1), .duplicate = duplicate});
}

// A result that is no longer kept belongs to a request that the peer has already completed.
void repeat_atomic(Core& core, QueuePair& qp, Psn psn) {
    FixedQueue<AtomicResult>& results = qp.responder.atomic_results;
    for (std::uint32_t i = results.size(); i-- != 0;) {
        if (results[i].psn == psn) return queue_result(core, qp, results[i], true);
    }
}

}  // namespace uroce::responder
