// What a requester does with ACKs, NAKs and the answers to its READs and atomics.
#include "roce_engine/transport/requester.hpp"

namespace uroce::requester {
namespace {

namespace syndrome = wire::syndrome;

// Any response acknowledges the SENDs and WRITEs before it, but only its own answer finishes a
// READ or an atomic. False if one of those is in the way, or the QP has failed.
bool acknowledge_before(Core& core, QueuePair& qp, Psn end) {
    const RequesterState& state = qp.requester;
    if (end == state.unacknowledged) return true;

    Psn reach = end;
    if (state.reads_started != 0) {
        for (std::uint32_t index = qp.sends.head(); index != state.unstarted; ++index) {
            const Started& request = qp.started_at(index);
            const Psn first = index == qp.sends.head() ? state.unacknowledged : request.first();
            if (!first.within(state.unacknowledged, end)) break;
            if (awaits_data(request.opcode())) {
                reach = first;
                break;
            }
        }
    }
    if (reach != state.unacknowledged) advance_to(core, qp, reach);
    if (qp.state() == abi::QpState::error) return false;
    if (reach != end) handle_implied_nak(core, qp);
    return reach == end;
}

// Scatters an answer into the request at the head of the queue.
bool place(Core& core, QueuePair& qp, Psn psn, std::uint32_t offset,
           std::span<const std::byte> bytes) {
    SendWork work;
    qp.sends.read(qp.sends.head(), work);
    const auto length = static_cast<std::uint32_t>(bytes.size());
    const std::uint32_t left = qp.started_at(qp.sends.head()).length - offset;
    const Recipient recipient{&qp, Side::requester, psn, Status::local_protection_error, 0};
    return core.directory.keys.for_each_extent(
        qp.domain, work.sges.list(), offset, length, abi::access::local_write,
        [&](const Extent& extent, std::uint32_t done) {
            core.placement.place(recipient, extent, &bytes[done], done + extent.length == left);
        });
}

// The opcode's position is ignored: peers differ on how a resumed READ begins.
Status take_read_response(Core& core, QueuePair& qp, const wire::Packet& packet) {
    const Started& request = qp.started_at(qp.sends.head());
    if (request.opcode() == abi::WorkOpcode::atomic_write) {
        return packet.payload_bytes() == 0 ? Status::success : Status::bad_response;
    }
    const std::uint32_t offset = packet.psn().since(request.first()) * qp.mtu();
    if (request.opcode() != abi::WorkOpcode::read ||
        packet.payload_bytes() != std::min(request.length - offset, qp.mtu())) {
        return Status::bad_response;
    }
    return place(core, qp, packet.psn(), offset, packet.payload()) ? Status::success
                                                                   : Status::local_protection_error;
}

Status take_atomic_response(Core& core, QueuePair& qp, const wire::Packet& packet) {
    if (!abi::is_atomic(qp.started_at(qp.sends.head()).opcode())) return Status::bad_response;
    const std::uint64_t original = packet.atomic_original();
    const bool placed = place(core, qp, packet.psn(), 0, std::as_bytes(std::span(&original, 1)));
    core.placement.flush();  // while `original` lives
    return placed ? Status::success : Status::local_protection_error;
}

}  // namespace

void handle_response(Core& core, QueuePair& qp, const wire::Packet& packet) {
    const RequesterState& state = qp.requester;
    const Psn psn = packet.psn();
    if (!psn.within(state.unacknowledged, state.sent_end)) return;  // stale, or a duplicate

    const wire::Operation operation = packet.traits().operation;
    if (operation == wire::Operation::acknowledge) {
        const std::uint8_t kind = packet.syndrome() & syndrome::kind_mask;
        if (kind == syndrome::kind_ack) {
            acknowledge_before(core, qp, psn + 1);
        } else if (kind == syndrome::kind_nak || kind == syndrome::kind_rnr) {
            if (acknowledge_before(core, qp, psn)) handle_nak(core, qp, packet.syndrome());
        }
        return;
    }

    if (!acknowledge_before(core, qp, psn)) return;
    assert(psn == state.unacknowledged && qp.sends.head() != state.unstarted);
    const Status status = operation == wire::Operation::read_response
                              ? take_read_response(core, qp, packet)
                              : take_atomic_response(core, qp, packet);
    if (status == Status::success) {
        advance_to(core, qp, psn + 1);
    } else {
        fail(core, qp, qp.sends.head(), status);
    }
}

}  // namespace uroce::requester
