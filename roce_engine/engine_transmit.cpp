// Who transmits next: pauses and CNPs, the NIC's other frames, then ACKs, then each busy QP in
// turn.
#include "roce_engine/engine.hpp"
#include "roce_engine/transport/requester.hpp"
#include "roce_engine/transport/responder.hpp"

namespace uroce {
namespace {

// A turn may send nothing, so the buffers alone do not bound a call.
constexpr std::size_t max_turns = 4 * max_burst_frames;

// Of ARP, neighbour discovery and echo replies.
constexpr unsigned neighbour_priority = 0;

void count_sent(Counters& counters, const Burst::Slot& slot, std::uint32_t frame_bytes) {
    if (slot.priority == Burst::Slot::not_roce) return;
    Counters::Priority& priority = counters.priorities[slot.priority];
    ++priority.tx_packets;
    priority.tx_bytes += frame_bytes;
    if (QueuePair* qp = slot.sender.qp) {
        ++qp->traffic.tx_packets;
        qp->traffic.tx_bytes += frame_bytes;
    }
}

}  // namespace

bool Engine::wants_to_transmit() const {
    return !core_.ready.empty() || !core_.acknowledging.empty() || management_due_ ||
           core_.backpressure.has_pause() || has_cnp_to_send() ||
           ((core_.neighbours.has_frame() || echoes_.has_frame()) &&
            !core_.pauses.holds(neighbour_priority));
}

std::size_t Engine::poll_frames(std::span<Frame> buffers, Time now) {
    const std::size_t taken = poll_frames(buffers, now, own_frames_);
    if (!own_frames_.empty()) handle_own_frames(own_frames_, now);
    return taken;
}

std::size_t Engine::poll_frames(std::span<Frame> buffers, Time now, std::vector<Frame>& own) {
    core_.now = now;
    Burst& burst = core_.burst;
    burst.begin(buffers);
    handovers_.clear();

    add_congestion_frames();
    if (!core_.pauses.holds(neighbour_priority)) add_neighbour_frames();
    if (management_due_) add_management_frames();
    take_turns();

    burst.finish();
    report_to_senders();
    sort_by_delivery(own);
    finish_call();
    return burst.frames().size();
}

void Engine::add_neighbour_frames() {
    Burst& burst = core_.burst;
    while (burst.room() != 0 && core_.neighbours.has_frame()) {
        burst.add_frame([this](std::byte* frame) { return core_.neighbours.poll_frame(frame); });
    }
    if (burst.room() != 0 && echoes_.has_frame()) {
        burst.add_frame([this](std::byte* frame) { return echoes_.poll_frame(frame); });
    }
}

void Engine::take_turns() {
    for (std::size_t turns = 0; turns != max_turns && core_.burst.room() != 0; ++turns) {
        IntrusiveList<QpLink>& list =
            core_.acknowledging.empty() ? core_.ready : core_.acknowledging;
        if (list.empty()) break;
        QpLink& turn = list.pop_front();
        if (turn.qp.pacer.is_pacing()) [[unlikely]] {
            take_paced_turn(turn);
        } else if (turn.side == Side::requester) {
            requester::take_turn(core_, turn.qp, packets_per_turn);
        } else {
            responder::take_turn(core_, turn.qp, packets_per_turn);
        }
    }
}

void Engine::add_management_frames() {
    std::uint32_t unseen = management_.size();
    for (; unseen != 0 && core_.burst.room() != 0; --unseen) {
        const ManagementDatagram datagram = management_.front();
        management_.pop_front();
        Route route;
        if (!core_.find_route(route, datagram.path, Qpn::management, Qpn::management) ||
            core_.pauses.holds(route.priority)) {
            management_.push_back(datagram);
            continue;
        }
        constexpr std::uint32_t bytes = sizeof datagram.mad;
        core_.burst.open(route,
                         {.opcode = wire::opcode(wire::Service::ud, wire::Code::send_only),
                          .psn = management_psn_,
                          .qkey_or_srq = wire::management_qkey},
                         bytes, {});
        core_.burst.append(datagram.mad.data(), bytes);
        core_.burst.close();
        management_psn_ += 1;
    }
    management_due_ = unseen != 0;
}

// Only now is it known whose payloads could be read. Unreliable requests have no more to wait for.
void Engine::report_to_senders() {
    const std::size_t count = core_.burst.frames().size();
    for (std::size_t i = 0; i != count; ++i) {
        const Burst::Slot& slot = core_.burst.slot(i);
        if (!slot.faulted) continue;
        const auto [qp, side, position, duplicate] = slot.sender;
        if (side == Side::requester) {
            requester::fail(core_, *qp, position, Status::local_protection_error);
        } else {
            responder::refuse_response(core_, *qp, Psn(position), duplicate);
        }
    }
    for (std::size_t i = 0; i != count; ++i) {
        QueuePair* qp = core_.burst.slot(i).sender.qp;
        if (qp != nullptr && !qp->is_reliable() &&
            qp->requester.unacknowledged != qp->requester.next) {
            requester::advance_to(core_, *qp, qp->requester.next);
        }
    }
}

void Engine::sort_by_delivery(std::vector<Frame>& own) {
    own.clear();
    Counters& counters = core_.counters;
    const std::span<Frame> frames = core_.burst.frames();
    for (std::size_t i = 0; i != frames.size(); ++i) {
        Frame& frame = frames[i];
        const Burst::Slot& slot = core_.burst.slot(i);
        const Delivery delivery = slot.delivery;
        if (frame.length == 0) continue;
        if (delivery != Delivery::nowhere) count_sent(counters, slot, frame.length);
        if (delivery == Delivery::self || delivery == Delivery::port_and_self) own.push_back(frame);
        if (delivery == Delivery::port || delivery == Delivery::port_and_self) {
            ++counters.port_xmit_packets;
            counters.port_xmit_bytes += frame.length;
        } else {
            if (delivery == Delivery::nowhere) ++counters.tx_unreachable;
            frame.length = 0;
        }
    }
}

}  // namespace uroce
