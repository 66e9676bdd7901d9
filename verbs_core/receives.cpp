// How a message reaches the memory of a posted receive, and how that receive completes.
#include "verbs_core/verbs.hpp"

namespace uroce {

using Taking = ReceiveQueue::Taking;

Taking Verbs::take_receive(QueuePair& qp, ReceiveQueue* queue, std::uint32_t least_bytes) {
    if (qp.receives.holds_one()) return Taking::taken;
    if (queue == nullptr) return Taking::empty;
    const Taking taking = queue->take(qp.receives.held, least_bytes);
    if (taking == Taking::taken) qp.receives.source = queue;
    return taking;
}

bool Verbs::deliver_as_parcel(QueuePair& qp, ByteRuns message) {
    std::uint32_t length = 0;
    for (const std::span<const std::byte> run : message)
        length += static_cast<std::uint32_t>(run.size());
    const std::span<const abi::Sge> sges = qp.receives.held.sges.list();
    if (length == 0 || length > abi::max_carried_bytes || sges.empty() || length > sges[0].length ||
        qp.fault(Side::responder)) {
        return false;
    }
    const Extent extent = registry_.keys().local(qp.receives.source->pd, Key{sges[0].key},
                                                 sges[0].address, length, abi::access::local_write);
    return extent && placement.post_parcel(extent, message);
}

Status Verbs::scatter(QueuePair& qp, FaultTag tag, std::uint32_t offset,
                      std::span<const std::byte> bytes, bool ends_message) {
    const SgeList& sges = qp.receives.held.sges;
    const auto length = static_cast<std::uint32_t>(bytes.size());
    if (std::uint64_t{offset} + length >
        std::min<std::uint64_t>(sges.total_bytes(), abi::max_message_bytes)) {
        return Status::local_length_error;
    }
    const Recipient recipient{&qp, Side::responder, Status::local_protection_error, tag};
    const bool placed = registry_.keys().for_each_extent(
        qp.receives.source->pd, sges.list(), offset, length, abi::access::local_write,
        [&](const Extent& extent, std::uint32_t done) {
            placement.place(recipient, extent, &bytes[done],
                            ends_message && done + extent.length == length);
        });
    return placed ? Status::success : Status::local_protection_error;
}

Landing Verbs::landing_for_receive(QueuePair& qp, FaultTag tag, std::uint32_t offset) {
    return {{&qp, Side::responder, Status::local_protection_error, tag},
            registry_.keys().extent_at(qp.receives.source->pd, qp.receives.held.sges.list(), offset,
                                       abi::max_message_bytes - offset, abi::access::local_write)};
}

void Verbs::complete_receive(QueuePair& qp, abi::Completion completion, bool solicited) {
    ReceiveQueue& source = *std::exchange(qp.receives.source, nullptr);
    completion.id = qp.receives.held.id;
    completion.timestamp_ns = static_cast<std::uint64_t>(now.count());
    completion.qpn = static_cast<std::uint32_t>(qp.number);
    CompletionQueue* cq = qp.is_xrc() ? source.xrc_cq : qp.receives.cq;
    complete(
        {&qp, Side::responder, cq, completion, true, solicited, &source, qp.receives.held.index});
}

[[gnu::noinline]] void Verbs::fail_receive(QueuePair& qp, Status status) {
    if (!qp.receives.holds_one()) return;
    complete_receive(qp, {.status = status, .opcode = abi::CompletionOpcode::receive}, false);
}

void Verbs::flush_receives(QueuePair& qp) {
    fail_receive(qp, Status::flushed);
    ReceiveQueue& own = qp.receives.own;
    if (!own.work) return;

    own.work.set_flushing(true);
    for (std::uint32_t left = own.work.size(); left != 0; --left) {
        take_receive(qp, &own);
        fail_receive(qp, Status::flushed);
    }
}

}  // namespace uroce
