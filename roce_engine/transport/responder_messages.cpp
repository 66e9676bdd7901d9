// How SENDs, WRITEs and datagrams reach memory, and how their receives complete.
#include "roce_engine/transport/qp_errors.hpp"
#include "roce_engine/transport/responder.hpp"

namespace uroce::responder {
namespace {

namespace syndrome = wire::syndrome;

using Taking = ReceiveQueue::Taking;

Taking take_receive(QueuePair& qp, const Target& target, std::uint32_t least_bytes = 0) {
    ResponderState& state = qp.responder;
    if (state.receive_source != nullptr) return Taking::taken;
    if (target.receives == nullptr) return Taking::empty;
    const Taking taking = target.receives->take(state.receive, least_bytes);
    if (taking == Taking::taken) state.receive_source = target.receives;
    return taking;
}

// Counts a message that finds no receive, or one that is too small.
bool hold_receive(Core& core, QueuePair& qp, const Target& target, std::uint32_t least_bytes = 0) {
    const Taking taking = take_receive(qp, target, least_bytes);
    if (taking == Taking::too_small) ++core.counters.resp_local_length_error;
    if (taking == Taking::empty) {
        ++core.counters.out_of_buffer;
        ++qp.setbacks.out_of_buffer;
    }
    return taking == Taking::taken;
}

void complete_receive(Core& core, QueuePair& qp, abi::Completion completion, bool solicited) {
    ReceiveQueue& source = *std::exchange(qp.responder.receive_source, nullptr);
    completion.id = qp.responder.receive.id;
    completion.timestamp_ns = static_cast<std::uint64_t>(core.now.count());
    completion.qpn = static_cast<std::uint32_t>(qp.number);
    CompletionQueue* cq = qp.is_xrc() ? source.xrc_cq : qp.receive_cq;
    core.complete({&qp, Side::responder, cq, completion, true, solicited, &source,
                   qp.responder.receive.index});
}

abi::QpFailure failure_of_receive(Status status) {
    using enum abi::QpFailure;
    if (status == Status::local_length_error) return receive_too_small;
    return status == Status::local_access_error ? invalidation_refused : receive_protection_error;
}

abi::Completion completion_for(const wire::Packet& packet, std::uint32_t length,
                               std::uint32_t source_qpn) {
    abi::Completion completion{.length = length, .source_qpn = source_qpn};
    completion.opcode = packet.traits().operation == wire::Operation::write
                            ? abi::CompletionOpcode::receive_write_immediate
                            : abi::CompletionOpcode::receive;
    if (packet.traits().immediate) {
        completion.flags = abi::completion_flag::with_immediate;
        completion.immediate = packet.immediate();
    } else if (packet.traits().invalidate) {
        completion.flags = abi::completion_flag::with_invalidate;
        completion.immediate = static_cast<std::uint32_t>(packet.key_to_invalidate());
    }
    return completion;
}

// Into the receive that the responder holds.
Status scatter(Core& core, QueuePair& qp, Psn psn, std::uint32_t offset,
               std::span<const std::byte> bytes, bool ends_message) {
    const ResponderState& state = qp.responder;
    const auto length = static_cast<std::uint32_t>(bytes.size());
    if (std::uint64_t{offset} + length >
        std::min<std::uint64_t>(state.receive.sges.total_bytes(), abi::max_message_bytes)) {
        return Status::local_length_error;
    }
    const Recipient recipient{&qp, Side::responder, psn, Status::local_protection_error,
                              syndrome::operation_error};
    const bool placed = core.directory.keys.for_each_extent(
        state.receive_source->pd, state.receive.sges.list(), offset, length,
        abi::access::local_write, [&](const Extent& extent, std::uint32_t done) {
            core.placement.place(recipient, extent, &bytes[done],
                                 ends_message && done + extent.length == length);
        });
    return placed ? Status::success : Status::local_protection_error;
}

Verdict take_send(Core& core, QueuePair& qp, const Target& target, const wire::Packet& packet,
                  Status& receive_status) {
    const wire::OpcodeTraits& traits = packet.traits();
    // An earlier READ still needs the key, so the peer is asked to send this again. The NAK
    // leaves behind the READ's responses, so the second try succeeds.
    if (traits.invalidate && has_read_to_answer(qp, packet.key_to_invalidate())) {
        return Verdict::too_early;
    }
    if (!hold_receive(core, qp, target)) return Verdict::no_receive;
    if (traits.invalidate) core.lock_memory();
    Status status =
        scatter(core, qp, packet.psn(), qp.responder.placed_bytes, packet.payload(), traits.last);
    if (status == Status::success && traits.invalidate &&
        !core.directory.keys.invalidate_for_peer(target.pd, qp.serial,
                                                 packet.key_to_invalidate())) {
        status = Status::local_access_error;
    }
    if (status == Status::success) return Verdict::done;

    if (status == Status::local_length_error && !qp.is_reliable()) {
        ++core.counters.resp_local_length_error;
        return Verdict::invalid_request;
    }
    note_failure(core, qp, failure_of_receive(status));
    receive_status = status;
    if (status == Status::local_length_error) return Verdict::invalid_request;
    return status == Status::local_access_error ? Verdict::access_error : Verdict::operation_error;
}

Verdict take_write(Core& core, QueuePair& qp, const Target& target, const wire::Packet& packet,
                   Status& receive_status) {
    ResponderState& state = qp.responder;
    const wire::OpcodeTraits& traits = packet.traits();
    if (traits.first) state.target = packet.reth();
    const std::uint32_t left = state.target.length - state.placed_bytes;
    if (!allows(qp, abi::access::remote_write) || state.target.length > abi::max_message_bytes ||
        (traits.last ? packet.payload_bytes() != left : packet.payload_bytes() >= left)) {
        return Verdict::invalid_request;
    }

    // Only the last packet says that the WRITE has immediate data, and so a receive to fail.
    const Status on_failure = traits.immediate ? Status::local_access_error : Status::flushed;

    // All that is left is checked each time, so a region that goes away mid-message is noticed.
    Extent extent;
    if (left != 0) {
        extent = core.remote_extent(target.pd, qp, state.target.key,
                                    state.target.address + state.placed_bytes, left,
                                    abi::access::remote_write);
        if (!extent) {
            if (traits.immediate && qp.is_reliable() && take_receive(qp, target) == Taking::taken) {
                receive_status = on_failure;
            }
            return Verdict::access_error;
        }
    }
    if (traits.immediate && !hold_receive(core, qp, target)) return Verdict::no_receive;

    extent.length = packet.payload_bytes();
    core.placement.place({&qp, Side::responder, packet.psn(), on_failure, syndrome::access_error},
                         extent, packet.payload().data(), traits.last);
    if (traits.first) ++core.counters.rx_write_requests;
    return Verdict::done;
}

}  // namespace

Verdict take_segment(Core& core, QueuePair& qp, const Target& target, const wire::Packet& packet,
                     Status& receive_status) {
    ResponderState& state = qp.responder;
    const wire::OpcodeTraits& traits = packet.traits();
    const std::uint32_t bytes = packet.payload_bytes();
    if (traits.last ? bytes > qp.mtu() : bytes != qp.mtu()) return Verdict::invalid_request;

    if (traits.first) state.placed_bytes = 0;
    const bool is_send = traits.operation == wire::Operation::send;
    const Verdict verdict = is_send ? take_send(core, qp, target, packet, receive_status)
                                    : take_write(core, qp, target, packet, receive_status);
    if (verdict != Verdict::done) return verdict;

    state.placed_bytes += bytes;
    if (!traits.last) {
        state.message = traits.operation;
        return Verdict::done;
    }
    state.message.reset();
    if (is_send || traits.immediate) {
        complete_receive(core, qp,
                         completion_for(packet, state.placed_bytes, qp.attributes.destination_qpn),
                         packet.solicited());
    }
    return Verdict::done;
}

void fail_receive(Core& core, QueuePair& qp, Status status) {
    if (qp.responder.receive_source == nullptr) return;
    complete_receive(core, qp, {.status = status, .opcode = abi::CompletionOpcode::receive}, false);
}

void handle_datagram(Core& core, QueuePair& qp, const wire::Packet& packet) {
    if (packet.qkey() != qp.attributes.qkey) {
        ++core.counters.rx_bad_qkey;
        return;
    }
    // Anyone may send a datagram, so one that is too large costs neither the QP nor the receive.
    if (!hold_receive(core, qp, own_target(qp), wire::grh_bytes + packet.payload_bytes())) return;

    // The receive begins with 40 bytes that end in the IP header.
    static constexpr std::array<std::byte, wire::grh_bytes> zeros{};
    const std::span<const std::byte> header = packet.ip_header();
    const auto gap = static_cast<std::uint32_t>(wire::grh_bytes - header.size());
    Status status = scatter(core, qp, {}, 0, std::span(zeros).first(gap), false);
    if (status == Status::success) status = scatter(core, qp, {}, gap, header, false);
    if (status == Status::success) {
        status = scatter(core, qp, {}, wire::grh_bytes, packet.payload(), true);
    }
    if (status != Status::success) {
        note_failure(core, qp, failure_of_receive(status));
        fail_receive(core, qp, status);
        return enter_error(core, qp);
    }
    abi::Completion completion = completion_for(packet, wire::grh_bytes + packet.payload_bytes(),
                                                static_cast<std::uint32_t>(packet.source_qpn()));
    completion.flags |= abi::completion_flag::grh;
    completion.network_header = gap != 0 ? abi::NetworkHeader::ipv4 : abi::NetworkHeader::ipv6;
    complete_receive(core, qp, completion, packet.solicited());
}

void flush(Core& core, QueuePair& qp) {
    qp.responder.message.reset();
    fail_receive(core, qp, Status::flushed);
    if (!qp.own_receives.work) return;

    qp.own_receives.work.set_flushing(true);
    for (std::uint32_t left = qp.own_receives.work.size(); left != 0; --left) {
        hold_receive(core, qp, own_target(qp));
        fail_receive(core, qp, Status::flushed);
    }
}

void abandon_receive(QueuePair& qp) {
    if (ReceiveQueue* source = std::exchange(qp.responder.receive_source, nullptr)) {
        source->abandon(qp.responder.receive);
    }
}

}  // namespace uroce::responder
