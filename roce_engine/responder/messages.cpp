// What the packets of SENDs, WRITEs and datagrams ask of the verbs core.
#include "roce_engine/responder/responder.hpp"

namespace uroce {
namespace {

namespace syndrome = wire::syndrome;

using Taking = ReceiveQueue::Taking;

// What the verbs core hands back if the packet's bytes fault: the NAK that they then earn.
FaultTag nak_on_fault(Psn psn, std::uint8_t code) {
    return FaultTag{psn.value() << 8 | code};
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

}  // namespace

// Counts a message that finds no receive, or one that is too small.
bool Responder::hold_receive(RoceQp& qp, const Target& target, std::uint32_t least_bytes) {
    const Taking taking = Verbs::take_receive(qp, target.receives, least_bytes);
    if (taking == Taking::too_small) ++counters_.resp_local_length_error;
    if (taking == Taking::empty) {
        ++counters_.out_of_buffer;
        ++qp.counters.out_of_buffer;
    }
    return taking == Taking::taken;
}

Verdict Responder::take_send(RoceQp& qp, const Target& target, const wire::Packet& packet,
                             Status& receive_status) {
    const wire::OpcodeTraits& traits = packet.traits();
    // An earlier READ still needs the key, so the peer is asked to send this again. The NAK
    // leaves behind the READ's responses, so the second try succeeds.
    if (traits.invalidate && has_read_to_answer(qp, packet.key_to_invalidate())) {
        return Verdict::too_early;
    }
    if (!hold_receive(qp, target)) return Verdict::no_receive;
    if (traits.first && traits.last && !traits.invalidate &&
        verbs_.deliver_as_parcel(qp, {packet.payload()})) {
        return Verdict::done;
    }
    if (traits.invalidate) verbs_.lock_memory();
    Status status = verbs_.scatter(qp, nak_on_fault(packet.psn(), syndrome::operation_error),
                                   qp.responder.placed_bytes, packet.payload(), traits.last);
    if (status == Status::success && traits.invalidate &&
        !verbs_.registry().keys().invalidate_for_peer(target.pd, qp.serial,
                                                      packet.key_to_invalidate())) {
        status = Status::local_access_error;
    }
    if (status == Status::success) return Verdict::done;

    if (status == Status::local_length_error && !qp.is_reliable()) {
        ++counters_.resp_local_length_error;
        return Verdict::invalid_request;
    }
    verbs_.note_receive_failure(qp, status);
    receive_status = status;
    if (status == Status::local_length_error) return Verdict::invalid_request;
    return status == Status::local_access_error ? Verdict::access_error : Verdict::operation_error;
}

Verdict Responder::take_write(RoceQp& qp, const Target& target, const wire::Packet& packet,
                              Status& receive_status) {
    ResponderState& state = qp.responder;
    const wire::OpcodeTraits& traits = packet.traits();
    if (traits.first) state.target = packet.reth();
    const std::uint32_t left = state.target.length - state.placed_bytes;
    if (!qp.allows(abi::access::remote_write) || state.target.length > abi::max_message_bytes ||
        (traits.last ? packet.payload_bytes() != left : packet.payload_bytes() >= left)) {
        return Verdict::invalid_request;
    }

    // Only the last packet says that the WRITE has immediate data, and so a receive to fail.
    const Status on_failure = traits.immediate ? Status::local_access_error : Status::flushed;

    // All that is left is checked each time, so a region that goes away mid-message is noticed.
    Extent extent;
    if (left != 0) {
        extent = verbs_.remote_extent(target.pd, qp, state.target.key,
                                      state.target.address + state.placed_bytes, left,
                                      abi::access::remote_write);
        if (!extent) {
            if (traits.immediate && qp.is_reliable() &&
                Verbs::take_receive(qp, target.receives) == Taking::taken) {
                receive_status = on_failure;
            }
            return Verdict::access_error;
        }
    }
    if (traits.immediate && !hold_receive(qp, target)) return Verdict::no_receive;

    extent.length = packet.payload_bytes();
    verbs_.placement.place(
        {&qp, Side::responder, on_failure, nak_on_fault(packet.psn(), syndrome::access_error)},
        extent, packet.payload().data(), traits.last);
    if (traits.first) ++counters_.rx_write_requests;
    return Verdict::done;
}

Verdict Responder::take_segment(RoceQp& qp, const Target& target, const wire::Packet& packet,
                                Status& receive_status) {
    ResponderState& state = qp.responder;
    const wire::OpcodeTraits& traits = packet.traits();
    const std::uint32_t bytes = packet.payload_bytes();
    if (traits.last ? bytes > qp.mtu() : bytes != qp.mtu()) return Verdict::invalid_request;

    if (traits.first) state.placed_bytes = 0;
    const bool is_send = traits.operation == wire::Operation::send;
    const Verdict verdict = is_send ? take_send(qp, target, packet, receive_status)
                                    : take_write(qp, target, packet, receive_status);
    if (verdict != Verdict::done) return verdict;

    state.placed_bytes += bytes;
    if (!traits.last) {
        state.message = traits.operation;
        return Verdict::done;
    }
    state.message.reset();
    if (is_send || traits.immediate) {
        verbs_.complete_receive(
            qp, completion_for(packet, state.placed_bytes, qp.attributes.destination_qpn),
            packet.solicited());
    }
    return Verdict::done;
}

// A fault is blamed on the run's first packet, which is as much a part of the message as any.
Landing Responder::landing_for(RoceQp& qp, const wire::Run& run) {
    const ResponderState& state = qp.responder;
    const wire::Operation operation = run.model().traits().operation;
    const std::optional<Target> target = target_of(qp, run.model());
    if (!target || !qp.can_receive() || state.expected != run.end() || state.message != operation ||
        state.nak_sent || state.fatal_request ||
        (qp.selective && !qp.selective->responder.held.empty())) {
        return {};
    }
    if (operation == wire::Operation::send) {
        if (!qp.receives.holds_one()) return {};
        return verbs_.landing_for_receive(qp, nak_on_fault(run.end(), syndrome::operation_error),
                                          state.placed_bytes);
    }
    if (!qp.allows(abi::access::remote_write)) return {};
    Extent extent = verbs_.remote_extent(
        target->pd, qp, state.target.key, state.target.address + state.placed_bytes,
        state.target.length - state.placed_bytes, abi::access::remote_write);
    if (extent) --extent.length;  // a LAST packet must bring something
    return {
        {&qp, Side::responder, Status::flushed, nak_on_fault(run.end(), syndrome::access_error)},
        extent};
}

void Responder::finish_run(RoceQp& qp, const wire::Run& run) {
    qp.responder.placed_bytes += run.bytes();
    qp.responder.expected = run.end();
    if (run.ack_requested() && qp.is_reliable())
        queue_acknowledgement(qp, run.end() - 1, syndrome::ack);
}

void Responder::handle_fault(RoceQp& qp, const Fault& fault) {
    const auto nak = static_cast<std::uint32_t>(fault.tag);
    refuse_request(qp, {Psn(nak >> 8), static_cast<std::uint8_t>(nak), fault.status});
}

void Responder::handle_datagram(RoceQp& qp, const wire::Packet& packet) {
    if (packet.qkey() != qp.attributes.qkey) {
        ++counters_.rx_bad_qkey;
        return;
    }
    // Anyone may send a datagram, so one that is too large costs neither the QP nor the receive.
    if (!hold_receive(qp, own_target(qp), wire::grh_bytes + packet.payload_bytes())) return;

    // The receive begins with 40 bytes that end in the IP header.
    static constexpr std::array<std::byte, wire::grh_bytes> zeros{};
    const std::span<const std::byte> header = packet.ip_header();
    const auto gap = static_cast<std::uint32_t>(wire::grh_bytes - header.size());
    const ByteRuns message{std::span(zeros).first(gap), header, packet.payload()};
    Status status = Status::success;
    if (!verbs_.deliver_as_parcel(qp, message)) {
        std::uint32_t offset = 0;
        for (const std::span<const std::byte>& run : message) {
            if (status != Status::success) break;
            status = verbs_.scatter(qp, {}, offset, run, &run == message.end() - 1);
            offset += static_cast<std::uint32_t>(run.size());
        }
    }
    if (status != Status::success) {
        verbs_.note_receive_failure(qp, status);
        verbs_.fail_receive(qp, status);
        return verbs_.enter_error(qp);
    }
    abi::Completion completion = completion_for(packet, wire::grh_bytes + packet.payload_bytes(),
                                                static_cast<std::uint32_t>(packet.source_qpn()));
    completion.flags |= abi::completion_flag::grh;
    completion.network_header = gap != 0 ? abi::NetworkHeader::ipv4 : abi::NetworkHeader::ipv6;
    verbs_.complete_receive(qp, completion, packet.solicited());
}

}  // namespace uroce
