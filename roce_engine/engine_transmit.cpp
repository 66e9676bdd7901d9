// Who transmits next: pauses and CNPs, the NIC's other frames, then ACKs, then each busy QP in
// turn.
#include "roce_engine/engine.hpp"

namespace uroce {
namespace {

// A turn may send nothing, so the buffers alone do not bound a call.
constexpr std::size_t max_turns = 4 * max_burst_frames;

// Of ARP, neighbour discovery, echo replies and reports of multicast groups.
constexpr std::uint8_t neighbour_priority = 0;

void count_sent(Counters& counters, const Burst::Slot& slot, std::uint32_t frame_bytes) {
    if (slot.priority == Burst::Slot::not_roce) return;
    Counters::Priority& priority = counters.priorities[slot.priority];
    ++priority.tx_packets;
    priority.tx_bytes += frame_bytes;
    if (RoceQp* qp = slot.sender.qp) {
        ++qp->traffic.tx_packets;
        qp->traffic.tx_bytes += frame_bytes;
    }
}

}  // namespace

bool Engine::wants_to_transmit() const {
    return scheduler_.has_turn() || management_.is_due() || congestion_.has_frames() ||
           ((router_.neighbours.has_frame() || echoes_.has_frame() || groups_.has_frame()) &&
            !pauses_.holds(neighbour_priority));
}

std::size_t Engine::poll_frames(std::span<Frame> buffers, Time now) {
    const std::size_t taken = poll_frames(buffers, now, own_frames_);
    if (!own_frames_.empty()) handle_own_frames(own_frames_, now);
    return taken;
}

std::size_t Engine::poll_frames(std::span<Frame> buffers, Time now, std::vector<Frame>& own) {
    verbs_.now = now;
    burst_.begin(buffers);
    handovers_.clear();

    congestion_.add_frames(burst_, router_, now);
    if (!pauses_.holds(neighbour_priority)) add_neighbour_frames();
    if (management_.is_due()) management_.add_frames(burst_, router_, pauses_, now);
    take_turns();

    burst_.finish();
    responder_.check_sent_responses();
    report_to_senders();
    sort_by_delivery(own);
    finish_call();
    return burst_.frames().size();
}

void Engine::add_neighbour_frames() {
    while (burst_.room() != 0 && router_.neighbours.has_frame()) {
        burst_.add_frame([this](std::byte* frame) { return router_.neighbours.poll_frame(frame); });
    }
    if (burst_.room() != 0 && echoes_.has_frame()) {
        burst_.add_frame([this](std::byte* frame) { return echoes_.poll_frame(frame); });
    }
    while (burst_.room() != 0 && groups_.has_frame()) {
        burst_.add_frame([this](std::byte* frame) { return groups_.poll_frame(frame); });
    }
}

void Engine::take_turns() {
    for (std::size_t turns = 0; turns != max_turns && burst_.wants_more() && scheduler_.has_turn();
         ++turns) {
        Turn& turn = scheduler_.pop_turn();
        if (turn.qp.selective && &turn == &turn.qp.selective->report_turn) {
            selective_.send_report(turn.qp);
        } else if (turn.qp.pacer.is_pacing()) [[unlikely]] {
            take_paced_turn(turn);
        } else {
            take_turn(turn, packets_per_turn);
        }
    }
}

void Engine::take_turn(Turn& turn, std::uint32_t packets) {
    RoceQp& qp = turn.qp;
    if (qp.is_selective(turn.side)) return take_selective_turn(turn, packets);
    if (turn.side == Side::requester) return requester_.take_turn(qp, packets);
    responder_.take_turn(qp, packets);
}

void Engine::take_selective_turn(Turn& turn, std::uint32_t packets) {
    RoceQp& qp = turn.qp;
    const std::uint32_t room = burst_.room();
    if (turn.side == Side::requester) {
        requester_.take_selective_turn(qp, packets);
    } else {
        responder_.take_selective_turn(qp, packets);
    }
    if (burst_.room() != room) qp.congestion.last_sender = turn.side;
    selective_.set_timer(qp);
}

void Engine::take_paced_turn(Turn& turn) {
    // No rate holds an ACK back.
    if (turn.side == Side::responder && !turn.qp.owes_responses() &&
        !turn.qp.pacer.is_held(verbs_.now))
        return take_turn(turn, 1);
    const std::uint32_t packets = congestion_.allowance(turn.qp, verbs_.now);
    if (packets == 0) return;
    const std::size_t before = burst_.frames().size();
    take_turn(turn, packets);
    congestion_.count_paced(turn, burst_.frames().subspan(before));
}

// Only now is it known whose payloads could be read. Unreliable requests have no more to wait for.
void Engine::report_to_senders() {
    const std::size_t count = burst_.frames().size();
    for (std::size_t i = 0; i != count; ++i) {
        const Burst::Slot& slot = burst_.slot(i);
        if (!slot.faulted) continue;
        const auto [qp, side, position, duplicate] = slot.sender;
        if (side == Side::requester) {
            requester_.fail(*qp, position, Status::local_protection_error);
        } else {
            responder_.refuse_response(*qp, Psn(position), duplicate);
        }
    }
    for (std::size_t i = 0; i != count; ++i) {
        RoceQp* qp = burst_.slot(i).sender.qp;
        if (qp != nullptr && !qp->is_reliable() &&
            qp->requester.unacknowledged != qp->requester.next) {
            requester_.advance_to(*qp, qp->requester.next);
        }
    }
}

void Engine::sort_by_delivery(std::vector<Frame>& own) {
    own.clear();
    const std::span<Frame> frames = burst_.frames();
    for (std::size_t i = 0; i != frames.size(); ++i) {
        Frame& frame = frames[i];
        const Burst::Slot& slot = burst_.slot(i);
        const Delivery delivery = slot.delivery;
        if (frame.length == 0) continue;
        if (delivery != Delivery::nowhere) count_sent(counters_, slot, frame.length);
        if (delivery == Delivery::self || delivery == Delivery::port_and_self) own.push_back(frame);
        if (delivery == Delivery::port || delivery == Delivery::port_and_self) {
            frame.priority =
                slot.priority != Burst::Slot::not_roce ? slot.priority : neighbour_priority;
            ++counters_.port_xmit_packets;
            counters_.port_xmit_bytes += frame.length;
        } else {
            if (delivery == Delivery::nowhere) ++counters_.tx_unreachable;
            frame.length = 0;
        }
    }
}

}  // namespace uroce
