// What RoCE does when the verbs core changes a QP, or stops one.
#include "roce_engine/engine.hpp"

namespace uroce {
namespace {

using abi::QpState;
namespace qp_mask = abi::qp_mask;

// A QP that has moved is silent for this long, or its packets would overtake those that wait in its
// old core's transmit ring.
constexpr Time time_to_leave_queue = std::chrono::milliseconds(1);

std::optional<Refusal> check_address(const EngineConfig& config, const abi::AddressVector& wanted) {
    if (!config.has_address_at(wanted.source_index)) {
        return invalid(
            "GID index " + std::to_string(wanted.source_index) +
            " is empty on this link; use index 0, or another that `ibv_devinfo -v` lists");
    }
    const Gid& own = config.addresses[wanted.source_index].gid;
    if (wanted.destination == Gid{}) {
        return invalid(
            "the peer's GID is all zeros; give the peer a GID index too (often -g 0 or -x 0)");
    }
    if (is_multicast(wanted.destination))
        return invalid("a connected QP cannot have a multicast peer");
    if (is_ipv4(own) != is_ipv4(wanted.destination)) {
        return invalid("the local GID " + to_string(own) + " cannot reach " +
                       to_string(wanted.destination) +
                       "; choose GIDs of one IP version at both ends");
    }
    return std::nullopt;
}

std::optional<Refusal> check_path_mtu(const EngineConfig& config, std::uint32_t bytes) {
    if (!std::has_single_bit(bytes) || bytes < wire::min_path_mtu || bytes > wire::max_path_mtu) {
        return invalid("the path MTU must be 256, 512, 1024, 2048 or 4096 bytes");
    }
    if (bytes <= config.max_path_mtu) return std::nullopt;
    return invalid("a path MTU of " + std::to_string(bytes) + " is above the port's " +
                   std::to_string(config.max_path_mtu) +
                   "; ask for less, or add the link with --mtu " +
                   std::to_string(bytes + wire::max_overhead_bytes) + " or more");
}

}  // namespace

std::unique_ptr<QueuePair> Engine::make_qp(const QpSetup& setup) const {
    const std::uint32_t mtu = config_.max_path_mtu;
    return std::make_unique<RoceQp>(
        setup, config_.is_selective() ? config_.span_at(mtu) : config_.window_at(mtu));
}

std::optional<Refusal> Engine::check_path(const abi::QpAttributes& wanted,
                                          std::uint32_t mask) const {
    auto refusal = (mask & qp_mask::path) != 0 ? check_address(config_, wanted.path) : std::nullopt;
    if (refusal || (mask & qp_mask::path_mtu) == 0) return refusal;
    return check_path_mtu(config_, wanted.path_mtu_bytes);
}

void Engine::on_modification(QueuePair& verbs_qp, const abi::QpAttributes& wanted,
                             std::uint32_t mask) {
    RoceQp& qp = as_roce(verbs_qp);
    const auto sets = [mask](std::uint32_t attribute) { return (mask & attribute) != 0; };
    if (sets(qp_mask::send_psn)) requester_.begin(qp, Psn(wanted.send_psn));
    if (sets(qp_mask::retry_count)) qp.recovery.set_retries(wanted.retry_count);
    if (sets(qp_mask::rnr_retry)) qp.recovery.set_rnr_retries(wanted.rnr_retry);
    if (sets(qp_mask::initiator_depth) && !qp.requester.is_selective()) {
        // The unused half of an XRC QP takes any value.
        qp.requester.awaited_replies.reserve(
            std::clamp<std::uint32_t>(wanted.initiator_depth, 1, abi::max_reads_in_flight));
    }
    if (sets(qp_mask::receive_psn)) qp.responder.expected = Psn(wanted.receive_psn);
    if (sets(qp_mask::responder_resources)) {
        // Duplicates share the replies' room, and give way to new requests.
        qp.responder.replies.reserve(2 * reply_resources(qp));
        qp.responder.atomic_results.reserve(repeatable_replies(qp));
    }
    if (sets(qp_mask::path)) {
        qp.own_address = config_.addresses[wanted.path.source_index].gid;
        qp.route = {};
        resolve({qp.own_address, wanted.path.destination},
                verbs_.now);  // ahead of the first packet
    }
    if (sets(qp_mask::rate_limit)) congestion_.set_rate_limit(qp, wanted, verbs_.now);
    if (!sets(qp_mask::state)) return;

    if (wanted.state == QpState::rtr && qp.type == abi::QpType::ud)
        qp.attributes.path_mtu_bytes = config_.max_path_mtu;
    if (wanted.state == QpState::rts && qp.sends) scheduler_.schedule(qp.requester.turn);
    // A QP that its program stops has not failed, so the replies that it drops earn no NAK.
    if (wanted.state == QpState::error && qp.state() != QpState::error &&
        !qp.responder.replies.empty()) {
        Responder::drop_replies_from(qp, qp.responder.replies.front().first);
    }
}

void Engine::on_reset(QueuePair& verbs_qp) {
    RoceQp& qp = as_roce(verbs_qp);
    on_sends_flushed(qp);
    qp.requester.begin_at({});
    qp.route = {};
    qp.responder = {};
    qp.selective.reset();
    qp.responder_turn.unlink();
    qp.pacer = {};
    qp.arrivals = {};
    qp.congestion.pacing_timer.stop();
}

void Engine::on_removal(QueuePair& verbs_qp) {
    RoceQp& qp = as_roce(verbs_qp);
    qp.requester.turn.unlink();
    qp.requester.timer.unlink();
    qp.responder_turn.unlink();
    qp.congestion.pacing_timer.unlink();
    qp.selective.reset();
}

void Engine::give(QueuePair& verbs_qp, Engine& taker, Time now) {
    RoceQp& qp = as_roce(verbs_qp);
    if (qp.core != index_ || qp.arrivals.core() != taker.index_) return;
    const bool responds = qp.responder_turn.linked() || qp.has_more_to_answer();
    qp.requester.turn.unlink();
    qp.responder_turn.unlink();
    qp.congestion.pacing_timer.unlink();
    qp.congestion.pacing_timer.stop();
    qp.route.neighbour_generation = 0;
    qp.pacer.hold_until(now + time_to_leave_queue);
    qp.arrivals.note_move();
    ++counters_.qps_moved;

    Registry::assign(qp, taker.index_);
    taker.requester_.take_over(qp);
    if (qp.selective) taker.selective_.take_over(qp);
    if (responds) taker.scheduler_.schedule(qp.responder_turn);
    taker.handle_doorbell(qp, now);
}

void Engine::on_membership(const Gid& group, bool joined) {
    shared_->engines.front()->groups_.change(group, joined);
    host_.on_membership(group, joined);
}

void Engine::on_error(QueuePair& verbs_qp) {
    RoceQp& qp = as_roce(verbs_qp);
    qp.responder.fatal_request.reset();
    qp.responder.message.reset();
    responder_.abandon_reads(qp);
}

void Engine::on_sends_flushed(QueuePair& verbs_qp) {
    RoceQp& qp = as_roce(verbs_qp);
    qp.requester.clear(qp.sends.head());
    qp.requester.begin_at(qp.requester.sent_end);
    qp.recovery = {};
    if (!qp.selective) return;
    qp.selective->outflow.requests = {};
    qp.selective->requester.held.clear();
}

void Engine::on_receive_lost(QueuePair& verbs_qp) {
    RoceQp& qp = as_roce(verbs_qp);
    const std::optional<FatalRequest>& earlier = qp.responder.fatal_request;
    responder_.refuse_request(
        qp, {earlier ? earlier->psn : qp.responder.expected, wire::syndrome::invalid_request});
}

void Engine::describe(const QueuePair& verbs_qp, abi::QpRecord& record) const {
    const auto& qp = static_cast<const RoceQp&>(verbs_qp);
    // Not the route's priority, since a QP has no route before its first packet.
    const abi::AddressVector& path = qp.attributes.path;
    record.priority = config_.congestion.priority_of(
        config_.congestion.dscp_for(path.traffic_class), path.service_level);
    record.address = qp.own_address;
    record.send_psn = qp.requester.sent_end.value();
    record.unacknowledged_psn = qp.requester.unacknowledged.value();
    record.receive_psn = qp.responder.expected.value();
    record.rate_limit_bps = static_cast<std::uint64_t>(qp.pacer.bits_per_second());
    record.counters = {qp.traffic, qp.counters};
    if (qp.is_selective()) {
        const SelectiveState& state = *qp.selective;
        const PathWindow& window = state.outflow.window;
        record.recovery = abi::Recovery::selective;
        record.window_bytes = std::uint64_t{window.packets()} * qp.mtu();
        record.round_trip_ns = static_cast<std::uint64_t>(window.round_trip().smoothed().count());
        record.held_bytes = state.requester.held.bytes() + state.responder.held.bytes();
    } else if (qp.mtu() != 0) {
        record.window_bytes = std::uint64_t{requester_.window(qp)} * qp.mtu();
    }
}

abi::QpAttributes RoceQp::query() const {
    abi::QpAttributes result = attributes;
    result.current_state = state();
    result.send_psn = requester.unassigned.value();
    result.receive_psn = responder.expected.value();
    // A datagram QP caches its last destination in these two, which its program never set.
    if (type == abi::QpType::ud) {
        result.path = {};
        result.destination_qpn = 0;
    }
    return result;
}

}  // namespace uroce
