// From a received frame to the QP that it is for.
#include "roce_engine/engine.hpp"
#include "roce_engine/transport/qp_errors.hpp"
#include "roce_engine/transport/requester.hpp"
#include "roce_engine/transport/responder.hpp"

namespace uroce {
namespace {

constexpr std::uint16_t pkey_partition_bits = 0x7fff;

// A QP in trouble is stopped only as the call ends, but its program may have heard already.
bool can_receive(const QueuePair& qp) {
    return qp.state() >= abi::QpState::rtr && qp.state() != abi::QpState::error &&
           !qp.trouble.linked();
}

// A connected QP hears only its peer, and each end of an XRC connection only its own half.
bool accepts(const QueuePair& qp, const wire::Packet& packet) {
    const auto deaf =
        packet.traits().is_response() ? abi::QpType::xrc_receive : abi::QpType::xrc_send;
    return can_receive(qp) && packet.service() == qp.service() && qp.type != deaf &&
           same(packet.source(), qp.attributes.path.destination) &&
           same(packet.destination(), qp.own_address);
}

}  // namespace

void Engine::handle_frames(std::span<const Frame> frames, Time now) {
    core_.now = now;
    handovers_.clear();
    core_.counters.port_rcv_packets += frames.size();
    for (std::size_t i = 0; i != frames.size() + prefetch_distance; ++i) {
        if (i < frames.size()) prefetch_ends<false>(frames[i], frames[i].length);
        if (i < prefetch_distance) continue;
        const Frame& frame = frames[i - prefetch_distance];
        core_.counters.port_rcv_bytes += frame.length;
        handle_frame(frame);
    }
    finish_call();
}

void Engine::handle_own_frames(std::span<const Frame> frames, Time now) {
    core_.now = now;
    handovers_.clear();
    for (const Frame& frame : frames) handle_frame(frame);
    finish_call();
}

void Engine::handle_handed_over(std::span<const Frame> frames, Time now) {
    core_.now = now;
    core_.counters.rx_handed_over += frames.size();
    for (const Frame& frame : frames) handle_frame(frame, true);
    finish_call();
}

// A port spreads frames by their addresses at best: it cannot see the QP number.
CoreSet Engine::cores_for(const wire::Packet& packet) const {
    const Qpn number = packet.destination_qpn();
    if (number == Qpn::multicast) return first_cores(core_count());
    return only_core(number == Qpn::management ? 0
                                               : static_cast<std::uint32_t>(number) % core_count());
}

// Leaves a frame for the other cores that it concerns. True if it concerns this one too.
bool Engine::share(const Frame& frame, CoreSet cores) {
    if (const CoreSet others = cores & ~only_core(index_)) handovers_.push_back({frame, others});
    return (cores & only_core(index_)) != 0;
}

void Engine::handle_frame(const Frame& bytes, bool handed_over) {
    const auto frame = wire::EthernetFrame::parse({bytes.data, bytes.length});
    if (!frame || !frame->is_for(config_.mac) || !frame->is_on(config_.vlan)) return;

    Counters& counters = core_.counters;
    wire::Packet packet;
    const wire::ParseResult result = packet.parse(*frame);
    if (core_count() > 1 && !handed_over && result != wire::ParseResult::malformed) {
        const bool is_roce = result == wire::ParseResult::ok;
        if (!share(bytes, is_roce ? cores_for(packet) : first_cores(core_count()))) return;
    }
    if (result == wire::ParseResult::not_roce) {
        handle_other_frame(*frame);
    } else if (result == wire::ParseResult::malformed) {
        ++counters.rx_malformed;
    } else if (!packet.icrc_holds()) {
        ++counters.rx_icrc_encapsulated;
    } else if ((packet.pkey() & pkey_partition_bits) != pkey_partition_bits) {
        ++counters.rx_bad_pkey;
    } else {
        ++counters.rx_roce_packets;
        if (packet.congestion_experienced()) ++counters.np_ecn_marked_roce_packets;
        Counters::Priority& priority = counters.priorities[config_.congestion.priority_of(
            packet.traffic_class() >> 2, frame->vlan_priority())];
        ++priority.rx_packets;
        priority.rx_bytes += bytes.length;
        handle_packet(packet, bytes.length);
    }
}

// Every core learns its neighbours and obeys pauses, but only the first speaks for the link.
void Engine::handle_other_frame(const wire::EthernetFrame& frame) {
    if (const auto pause = wire::parse_pause(frame)) return handle_pause(*pause);
    if (index_ != 0) {
        if (auto message = wire::parse_neighbour_message(frame)) {
            message->is_request = false;
            core_.neighbours.handle(*message, core_.now);
        }
        return;
    }
    if (const auto message = wire::parse_neighbour_message(frame)) {
        core_.neighbours.handle(*message, core_.now);
    } else {
        echoes_.handle(frame);
    }
}

void Engine::handle_packet(const wire::Packet& packet, std::uint32_t frame_bytes) {
    if (packet.service() == wire::Service::ud) return handle_datagram(packet, frame_bytes);
    if (packet.opcode() == wire::cnp_opcode) return handle_cnp(packet);
    QueuePair* qp = directory_.qps.find(static_cast<std::uint32_t>(packet.destination_qpn()));
    if (qp == nullptr || !accepts(*qp, packet)) {
        ++core_.counters.rx_no_qp;
        return;
    }
    qp->count_received(frame_bytes);
    if (may_be_congested(packet)) [[unlikely]]
        notice_congestion(*qp, packet);
    if (packet.traits().is_response()) return requester::handle_response(core_, *qp, packet);

    if (!std::exchange(qp->responder.heard_from_peer, true) && qp->state() == abi::QpState::rtr) {
        raise_event(core_, *qp, abi::AsyncEventType::communication_established);
    }
    if (qp->is_reliable()) {
        responder::handle_reliable_request(core_, *qp, packet);
    } else {
        responder::handle_unreliable_request(core_, *qp, packet);
    }
}

void Engine::handle_datagram(const wire::Packet& packet, std::uint32_t frame_bytes) {
    if (packet.traits().operation != wire::Operation::send) {
        ++core_.counters.rx_malformed;
        return;
    }
    const Qpn number = packet.destination_qpn();
    if (number == Qpn::multicast) {
        const auto group = directory_.multicast_groups.find(packet.destination());
        if (group == directory_.multicast_groups.end()) return;
        for (QueuePair* qp : group->second) {
            if (qp->core != index_) continue;
            const bool blocked = qp->block_own_multicast && packet.source_qpn() == qp->number &&
                                 config_.index_of(packet.source());
            if (!can_receive(*qp) || blocked) continue;
            qp->count_received(frame_bytes);
            responder::handle_datagram(core_, *qp, packet);
        }
        return;
    }

    const std::optional<std::uint8_t> address_index = config_.index_of(packet.destination());
    if (address_index && number == Qpn::management)
        return handle_management(packet, *address_index);
    QueuePair* qp = directory_.qps.find(static_cast<std::uint32_t>(number));
    if (address_index && qp != nullptr && qp->type == abi::QpType::ud && can_receive(*qp)) {
        qp->count_received(frame_bytes);
        if (may_be_congested(packet)) [[unlikely]]
            notice_congestion(*qp, packet);
        responder::handle_datagram(core_, *qp, packet);
    } else {
        ++core_.counters.rx_no_qp;
    }
}

void Engine::handle_management(const wire::Packet& packet, std::uint8_t address_index) {
    ManagementDatagram datagram{
        {packet.source(), packet.flow_label(), address_index, 0, packet.traffic_class(), 0}, {}};
    if (packet.qkey() != wire::management_qkey) {
        ++core_.counters.rx_bad_qkey;
    } else if (packet.payload_bytes() != datagram.mad.size()) {
        ++core_.counters.rx_malformed;
    } else {
        std::memcpy(datagram.mad.data(), packet.payload().data(), datagram.mad.size());
        host_.on_management(datagram);
    }
}

}  // namespace uroce
