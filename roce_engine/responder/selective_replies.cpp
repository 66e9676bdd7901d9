// A responder under selective repeat sends its responses within the path's window, and itself
// repairs those that are lost.
#include "roce_engine/responder/responder.hpp"

namespace uroce {

void Responder::note_frames(RoceQp& qp, const Reply& reply, std::uint32_t packets) {
    const auto end = static_cast<std::uint32_t>(burst_.frames().size());
    sent_frames_.push_back({&qp, qp.selective->responder.generation, reply.next() - packets,
                            end - packets, packets, reply.duplicate});
}

[[gnu::noinline]] void Responder::log_sent(RoceQp& qp, const Reply& reply, std::uint32_t packets) {
    if (qp.state() == abi::QpState::error) return;
    Outflow& outflow = qp.selective->outflow;
    outflow.responses.add_original(outflow.stamp(reply.next() - packets, packets, verbs_.now));
    qp.selective->responder.sent.note_sent(reply);
    note_frames(qp, reply, packets);
}

void Responder::send_repairs(RoceQp& qp, std::uint32_t budget) {
    Outflow& outflow = qp.selective->outflow;
    while (budget != 0 && outflow.responses.next_repair() != nullptr) {
        const Flight lost = *outflow.responses.next_repair();
        std::optional<Reply> reply = qp.selective->responder.sent.repeat_from(lost.first);
        if (!reply) return forget_responses(qp);
        std::uint32_t packets = 1;
        if (send_reply(qp, *reply, std::min(budget, lost.packets))) {
            packets = reply->next().since(lost.first);
            counters_.retransmitted_packets += packets;
            qp.counters.retransmitted_packets += packets;
            note_frames(qp, *reply, packets);
            budget -= packets;
        } else {
            // The NAK takes the packet's place, since later replies may be waiting for its room.
            qp.responder.refused_duplicate = {{lost.first, wire::syndrome::access_error}};
            send_acknowledgement(qp, qp.responder.refused_duplicate, budget);
        }
        outflow.responses.add_repair(outflow.stamp(lost.first, packets, verbs_.now));
    }
}

[[gnu::noinline]] void Responder::take_selective_turn(RoceQp& qp, std::uint32_t packets) {
    const SelectiveState& selective = *qp.selective;
    if (!scheduler_.has_open_route(qp.responder_turn, verbs_.now)) return;
    const bool repairs = selective.outflow.responses.next_repair() != nullptr;
    // A QP that is stopping does not wait for its peer, which may have gone.
    const bool is_stopping = qp.responder.fatal_request || qp.state() == abi::QpState::error;
    if (!is_stopping && qp.owes_responses()) {
        if (!repairs && selective.responder.sent.is_full(selective.span)) return;
        packets = std::min(packets, selective_.allowance(qp, repairs));
    }
    if (packets == 0) return;
    if (!repairs) return take_turn(qp, packets);
    send_repairs(qp, std::min(packets, burst_.room()));
    scheduler_.schedule(qp.responder_turn);
}

void Responder::handle_report(RoceQp& qp, const wire::Report& report) {
    if (!report.responses.is_present) return;
    qp.selective->responder.sent.forget_before(report.responses.next);
    if (report.accepted_generation != qp.selective->responder.generation)
        selective_.report_soon(qp);
}

void Responder::check_sent_responses() {
    for (; !sent_frames_.empty(); sent_frames_.pop_front()) {
        const SentFrames& sent = sent_frames_.front();
        auto& known = sent.qp->selective->responder;
        // A QP in error has forgotten what it sent the first time.
        const bool is_unchecked = sent.are_repairs && sent.qp->state() == abi::QpState::error;
        Psn psn = sent.first;
        for (Frame& frame : burst_.frames().subspan(sent.first_frame, sent.count)) {
            if (frame.length != 0 && known.generation == sent.generation) {
                const auto icrc =
                    wire::load<std::uint32_t>(frame.data + frame.length - wire::icrc_bytes);
                if (!known.sent.note_icrc(psn, icrc)) restart_responses(*sent.qp);
            }
            if (is_unchecked || known.generation != sent.generation) frame.length = 0;
            psn += 1;
        }
    }
}

// A later READ must not bring older bytes than an earlier one. So all that the peer may be holding
// is read again, in order, and marked so that the peer takes nothing else.
void Responder::restart_responses(RoceQp& qp) {
    SelectiveState& selective = *qp.selective;
    ++counters_.selective_read_restarts;
    qp.responder.marks = wire::response_marks(++selective.responder.generation);
    selective.responder.sent.restart([&](Psn first, std::uint32_t packets) {
        selective.outflow.responses.send_again(first, packets);
    });
    selective_.report_soon(qp);
    scheduler_.schedule(qp.responder_turn);
}

void Responder::forget_responses(RoceQp& qp) {
    qp.selective->outflow.responses = {};
    qp.selective->responder.sent = {};
    qp.selective->responder.held.clear();
}

}  // namespace uroce
