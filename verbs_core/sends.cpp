// How a send request begins and ends, whatever carries it in between.
#include "verbs_core/memory/atomics.hpp"
#include "verbs_core/verbs.hpp"

namespace uroce {
namespace {

using abi::WorkOpcode;

abi::CompletionOpcode completion_opcode(abi::WorkOpcode opcode) {
    using Work = abi::WorkOpcode;
    using Done = abi::CompletionOpcode;
    switch (opcode) {
        case Work::write:
        case Work::write_with_immediate:
            return Done::write;
        case Work::read:
            return Done::read;
        case Work::compare_swap:
            return Done::compare_swap;
        case Work::fetch_add:
            return Done::fetch_add;
        case Work::local_invalidate:
            return Done::local_invalidate;
        case Work::bind_window:
            return Done::bind_window;
        case Work::atomic_write:
            return Done::atomic_write;
        default:
            return Done::send;
    }
}

Status check(const KeyTable& keys, const QueuePair& qp, const SendWork& work) {
    const WorkOpcode opcode = work.entry.opcode;
    const bool is_inline = work.inline_data != nullptr;
    if (!work.well_formed || !abi::supports(qp.type, opcode) ||
        (is_inline && awaits_data(opcode))) {
        return Status::local_qp_operation_error;
    }
    if (abi::is_local(opcode)) return Status::success;

    const std::uint64_t length = work.length();
    const bool one_word = abi::is_atomic(opcode) || opcode == WorkOpcode::atomic_write;
    if (length > (qp.type == abi::QpType::ud ? qp.mtu() : abi::max_message_bytes) ||
        (one_word && length != atomic_word_bytes)) {
        return Status::local_length_error;
    }
    // Keys are checked again as each piece is read. This keeps a longer request from failing half
    // done.
    if (is_inline || (length <= qp.mtu() && !awaits_data(opcode))) return Status::success;
    const bool allowed = keys.for_each_extent(
        qp.domain, work.sges.list(), 0, static_cast<std::uint32_t>(length),
        awaits_data(opcode) ? abi::access::local_write : 0, [](const Extent&, std::uint32_t) {});
    return allowed ? Status::success : Status::local_protection_error;
}

Recipient answer_recipient(QueuePair& qp) {
    return {&qp, Side::requester, Status::local_protection_error, {}};
}

}  // namespace

Status Verbs::start_send(const QueuePair& qp, const SendWork& work) {
    KeyTable& keys = registry_.keys();
    const abi::SendEntry& entry = work.entry;
    const Status status = check(keys, qp, work);
    if (status != Status::success || !abi::is_local(entry.opcode)) return status;
    lock_memory();
    const bool done = entry.opcode == WorkOpcode::bind_window
                          ? keys.bind_window(qp.domain, qp.serial, entry.bind)
                          : keys.invalidate(qp.domain, Key{entry.immediate});
    return done ? Status::success : Status::window_bind_error;
}

bool Verbs::scatter_answer(QueuePair& qp, std::uint32_t offset, std::span<const std::byte> bytes,
                           std::uint32_t length) {
    SendWork work;
    qp.sends.read(qp.sends.head(), work);
    return registry_.keys().for_each_extent(
        qp.domain, work.sges.list(), offset, static_cast<std::uint32_t>(bytes.size()),
        abi::access::local_write, [&](const Extent& extent, std::uint32_t done) {
            placement.place(answer_recipient(qp), extent, &bytes[done],
                            done + extent.length == length - offset);
        });
}

Landing Verbs::landing_for_answer(QueuePair& qp, std::uint32_t offset, std::uint32_t most) {
    SendWork work;
    qp.sends.read(qp.sends.head(), work);
    return {answer_recipient(qp), registry_.keys().extent_at(qp.domain, work.sges.list(), offset,
                                                             most, abi::access::local_write)};
}

void Verbs::complete_send(QueuePair& qp, const SendSummary& send, Status status) {
    if (status == Status::success && !send.signalled && placement.is_settled(qp, Side::requester)) {
        return qp.sends.pop();
    }
    const std::uint64_t id = qp.sends.id_at(qp.sends.head());
    qp.sends.take();
    const abi::Completion completion{.id = id,
                                     .timestamp_ns = static_cast<std::uint64_t>(now.count()),
                                     .length = send.length,
                                     .qpn = static_cast<std::uint32_t>(qp.number),
                                     .status = status,
                                     .opcode = completion_opcode(send.opcode)};
    complete({&qp, Side::requester, qp.send_cq, completion, send.signalled, false});
}

void Verbs::note_drained(QueuePair& qp) {
    if (std::exchange(qp.attributes.draining, 0) != 0 && qp.attributes.notify_drained != 0) {
        raise_event(qp, abi::AsyncEventType::sq_drained);
    }
}

void Verbs::flush_sends(QueuePair& qp) {
    if (!qp.sends) return;
    for (std::uint32_t left = qp.sends.size(); left != 0; --left) {
        complete_send(qp, {}, Status::flushed);
    }
    qp.attributes.draining = 0;
    transport_.on_sends_flushed(qp);
}

}  // namespace uroce
