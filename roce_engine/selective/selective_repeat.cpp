#include "roce_engine/selective/selective_repeat.hpp"

namespace uroce {
namespace {

constexpr std::uint32_t most_report_bytes = 2048;

}  // namespace

void SelectiveRepeat::begin(RoceQp& qp) const {
    if (qp.selective) return;
    qp.selective = std::make_unique<SelectiveState>(
        qp, qp.hold_quota.get(),
        PathWindow::Limits{config_.window_at(qp.mtu()), config_.span_at(qp.mtu())},
        config_.min_ack_timeout / 2);
}

bool SelectiveRepeat::takes_offer(RoceQp& qp, const wire::Packet& packet) {
    if (!config_.is_selective() || !wire::is_offer(packet)) return false;
    begin(qp);
    qp.selective->responder.was_offered = true;
    report_soon(qp);
    return true;
}

void SelectiveRepeat::ask_soon(RoceQp& qp) {
    qp.selective->outflow.ask();
    report_soon(qp);
}

void SelectiveRepeat::describe_arrivals(RoceQp& qp) {
    auto& as_responder = qp.selective->responder;
    auto& as_requester = qp.selective->requester;
    const std::size_t ranges = (std::min(qp.mtu(), most_report_bytes) - wire::Report::fixed_bytes) /
                               wire::Report::range_bytes;
    report_.requests.is_present = as_responder.was_offered;
    report_.requests.next = as_responder.refused.value_or(qp.responder.expected);
    report_.requests.refused_next = qp.responder.is_selective() && qp.responder.nak_sent;
    as_responder.held.describe(report_.requests, as_requester.held.empty() ? ranges : ranges / 2);
    report_.sent_generation = as_responder.generation;

    report_.responses.is_present = qp.requester.is_selective();
    report_.responses.next = qp.requester.unacknowledged;
    report_.responses.refused_next = false;  // the record is also used for reports that come
    as_requester.held.describe(report_.responses, ranges - report_.requests.held.size());
    report_.accepted_generation = as_requester.generation;
}

[[gnu::noinline]] void SelectiveRepeat::send_report(RoceQp& qp) {
    SelectiveState& state = *qp.selective;
    if (!scheduler_.has_open_route(state.report_turn, now_)) return;
    report_.query = state.outflow.is_asking() ? state.outflow.stamp_query(now_) : 0;
    if (report_.query != 0) ++counters_.selective_queries;
    report_.echo = std::exchange(state.query_to_echo, 0);
    report_.span = state.span;
    describe_arrivals(qp);

    std::array<std::byte, most_report_bytes> buffer;
    const std::span<const std::byte> payload = report_.write(buffer);
    const auto bytes = static_cast<std::uint32_t>(payload.size());
    burst_.open(qp.route, {.opcode = wire::report_opcode, .psn = wire::sender_of_report(qp.number)},
                bytes, {&qp, Side::responder});
    burst_.append(payload.data(), bytes);
    burst_.close();
}

// A report may be old, or even of the QP's last connection.
void SelectiveRepeat::drop_foreign_receipts(const RoceQp& qp) {
    const RequesterState& requester = qp.requester;
    const bool is_offering = requester.agreement == Agreement::offering;
    const Psn oldest = is_offering ? requester.offer.first_psn : requester.unacknowledged;
    report_.requests.is_present &= requester.agreement != Agreement::none &&
                                   report_.requests.next.within(oldest, requester.sent_end + 1);
    report_.responses.is_present &=
        qp.responder.is_selective() && !qp.responder.expected.before(report_.responses.next);
    if (report_.responses.is_present &&
        report_.accepted_generation != qp.selective->responder.generation) {
        report_.responses.held.clear();
    }
}

const wire::Report* SelectiveRepeat::handle_report(RoceQp& qp, const wire::Packet& packet) {
    if (!report_.parse(packet.payload())) {
        ++counters_.rx_malformed;
        return nullptr;
    }
    if (packet.psn() != wire::sender_of_report(Qpn{qp.attributes.destination_qpn})) return nullptr;
    drop_foreign_receipts(qp);
    if (!qp.selective && !report_.requests.is_present) return nullptr;
    begin(qp);
    if (report_.query != 0) {
        qp.selective->query_to_echo = report_.query;
        report_soon(qp);
    }
    qp.selective->outflow.handle_report(report_, now_);
    wake(qp);
    return &report_;
}

void SelectiveRepeat::hold(RoceQp& qp, HeldPackets& held, const wire::Packet& packet,
                           std::uint32_t psns) {
    switch (held.hold(packet, psns, buffers_)) {
        case HeldPackets::Outcome::held_after_new_gap:
            ++counters_.out_of_sequence;
            ++qp.counters.out_of_sequence;
            [[fallthrough]];
        case HeldPackets::Outcome::held:
            ++counters_.selective_held_packets;
            break;
        case HeldPackets::Outcome::no_room:
            ++counters_.selective_hold_overflows;
            break;
        case HeldPackets::Outcome::duplicate:
            break;
    }
}

// Repairs do not wait for other packets, which the peer may be unable to report without them.
std::uint32_t SelectiveRepeat::allowance(RoceQp& qp, bool for_repairs) {
    Outflow& outflow = qp.selective->outflow;
    return outflow.allowance(for_repairs ? outflow.repairs_in_flight() : outflow.in_flight(), now_);
}

void SelectiveRepeat::set_timer(RoceQp& qp) {
    const Time deadline = qp.selective->outflow.deadline();
    if (deadline == never) return qp.selective->timer.stop();
    timers_.start(qp.selective->timer, deadline);
}

void SelectiveRepeat::wake(RoceQp& qp) {
    scheduler_.schedule_both_sides(qp);
    set_timer(qp);
}

void SelectiveRepeat::handle_timeouts() {
    while (Timer* timer = timers_.pop_expired(now_)) {
        RoceQp& qp = static_cast<QpTimer*>(timer)->qp;
        if (qp.selective->outflow.handle_deadline(now_)) report_soon(qp);
        wake(qp);
    }
}

void SelectiveRepeat::take_over(RoceQp& qp) {
    timers_.take_over(qp.selective->timer);
    if (!qp.selective->report_turn.linked()) return;
    qp.selective->report_turn.unlink();
    report_soon(qp);
}

}  // namespace uroce
