// From a received frame to the QP that it is for.
#include "roce_engine/engine.hpp"
#include "roce_engine/management/mad_header.hpp"

namespace uroce {
namespace {

constexpr std::uint16_t pkey_partition_bits = 0x7fff;

// A run is read twice, for its ICRCs and to place it. This much stays in the first-level cache.
constexpr std::uint32_t most_run_bytes = 16 << 10;

bool is_from_peer(const RoceQp& qp, const wire::Packet& packet) {
    return same(packet.source(), qp.attributes.path.destination) &&
           same(packet.destination(), qp.own_address);
}

// A connected QP hears only its peer, and each end of an XRC connection only its own half.
bool accepts(const RoceQp& qp, const wire::Packet& packet) {
    const auto deaf =
        packet.traits().is_response() ? abi::QpType::xrc_receive : abi::QpType::xrc_send;
    return qp.can_receive() && packet.service() == qp.service() && qp.type != deaf &&
           is_from_peer(qp, packet);
}

}  // namespace

void Engine::handle_frames(std::span<const Frame> frames, Time now) {
    verbs_.now = now;
    handovers_.clear();
    counters_.port_rcv_packets += frames.size();
    for (const Frame& frame : frames) counters_.port_rcv_bytes += frame.length;
    handle_burst(frames, index_);
    finish_call();
}

void Engine::handle_own_frames(std::span<const Frame> frames, Time now) {
    verbs_.now = now;
    handovers_.clear();
    handle_burst(frames, index_);
    finish_call();
}

void Engine::handle_handed_over(std::span<const Frame> frames, unsigned from_core, Time now) {
    verbs_.now = now;
    counters_.rx_handed_over += frames.size();
    handle_burst(frames, from_core);
    finish_call();
}

// One function, so that a packet stays in registers. What it rarely calls is marked noinline, or it
// would take minutes to link. Without `hot`, GCC takes its deeper parts to be rare, and slows them.
[[gnu::hot, gnu::flatten]] void Engine::handle_burst(std::span<const Frame> frames,
                                                     unsigned reached_core) {
    for (std::size_t next = 0, prefetched = 0; next != frames.size(); ++next) {
        const std::size_t ahead = std::min(next + prefetch_distance + 1, frames.size());
        for (prefetched = std::max(prefetched, next); prefetched != ahead; ++prefetched)
            prefetch_ends<false>(frames[prefetched], frames[prefetched].length);
        wire::Packet packet;
        RoceQp* qp = handle_frame(frames[next], packet, reached_core != index_);
        if (qp == nullptr) continue;
        const std::size_t in_runs =
            packet.traits().is_middle() ? handle_runs(*qp, packet, frames.subspan(next)) : 0;
        if (config_.moves_qps)
            note_arrival(*qp, reached_core, static_cast<std::uint32_t>(1 + in_runs));
        next += in_runs;
    }
}

void Engine::note_arrival(RoceQp& qp, unsigned core, std::uint32_t packets) {
    if (core == index_) return qp.arrivals.note_own(core);
    if (qp.arrivals.note_strays(qp.number, core, packets)) host_.on_stray(qp.number, core);
}

// A frame that a third core handed over may come after its QP has left.
RoceQp* Engine::own_qp(Qpn number) const {
    QueuePair* qp = registry_.find_qp(number);
    return qp != nullptr && qp->core == index_ ? as_roce(qp) : nullptr;
}

// `model` is in the first frame, and has passed every check that a like header would meet. Returns
// how many of the other frames were taken. Whatever is unusual is left to be handled one by one.
std::size_t Engine::handle_runs(RoceQp& qp, const wire::Packet& model,
                                std::span<const Frame> frames) {
    const bool is_response = model.traits().is_response();
    if (model.payload_bytes() != qp.mtu() || congestion_.is_of_interest(model)) return 0;
    std::size_t taken = 0;
    for (wire::Run run(model, frames.front());; taken += run.packets()) {
        // This is asked first, since gathering a run costs its ICRCs.
        const Landing landing =
            is_response ? requester_.landing_for(qp, run) : responder_.landing_for(qp, run);
        const std::span<const Frame> rest = frames.subspan(1 + taken);
        const std::uint32_t most_bytes = std::min(landing.extent.length, most_run_bytes);
        run.gather(rest.first(std::min<std::size_t>(rest.size(), most_bytes / qp.mtu())));
        if (run.packets() == 0) return taken;
        count_roce_packets(model, frames.front(), run.packets());
        qp.count_received(frames.front().length, run.packets());
        verbs_.placement.place_run(landing, run.payloads(), qp.mtu());
        is_response ? requester_.advance_to(qp, run.end()) : responder_.finish_run(qp, run);
    }
}

void Engine::count_roce_packets(const wire::Packet& packet, const Frame& frame,
                                std::uint32_t count) {
    counters_.rx_roce_packets += count;
    Counters::Priority& priority = counters_.priorities[config_.congestion.priority_of(
        packet.traffic_class() >> 2,
        wire::EthernetFrame::parse({frame.data, frame.length})->vlan_priority())];
    priority.rx_packets += count;
    priority.rx_bytes += std::uint64_t{frame.length} * count;
}

CoreSet Engine::cores_for(const wire::Packet& packet) const {
    const Qpn number = packet.destination_qpn();
    if (number == Qpn::multicast) return first_cores(registry_.core_count());
    if (number == Qpn::management) return only_core(0);
    const QueuePair* qp = registry_.find_qp(number);
    return only_core(qp != nullptr ? qp->core.load() : index_);
}

// Leaves a frame for the other cores that it concerns. True if it concerns this one too.
bool Engine::share(const Frame& frame, CoreSet cores) {
    if (const CoreSet others = cores & ~only_core(index_)) handovers_.push_back({frame, others});
    return includes(cores, index_);
}

RoceQp* Engine::handle_frame(const Frame& bytes, wire::Packet& packet, bool handed_over) {
    const auto frame = wire::EthernetFrame::parse({bytes.data, bytes.length});
    if (!frame || !frame->is_for(config_.mac) || !frame->is_on(config_.vlan)) return nullptr;

    const wire::ParseResult result = packet.parse(*frame);
    if (registry_.core_count() > 1 && !handed_over && result != wire::ParseResult::malformed) {
        const bool is_roce = result == wire::ParseResult::ok;
        if (!share(bytes, is_roce ? cores_for(packet) : first_cores(registry_.core_count())))
            return nullptr;
    }
    if (result == wire::ParseResult::not_roce) {
        handle_other_frame(*frame);
    } else if (result == wire::ParseResult::malformed) {
        ++counters_.rx_malformed;
    } else if (!bytes.icrc_holds && !packet.icrc_holds()) {
        ++counters_.rx_icrc_encapsulated;
    } else if ((packet.pkey() & pkey_partition_bits) != pkey_partition_bits) {
        ++counters_.rx_bad_pkey;
    } else {
        count_roce_packets(packet, bytes, 1);
        if (packet.congestion_experienced()) ++counters_.np_ecn_marked_roce_packets;
        return handle_packet(packet, bytes.length);
    }
    return nullptr;
}

// Every core learns its neighbours and obeys pauses, but only the first speaks for the link.
[[gnu::noinline]] void Engine::handle_other_frame(const wire::EthernetFrame& frame) {
    if (const auto pause = wire::parse_pause(frame))
        return resume(pauses_.handle(config_.congestion, *pause, verbs_.now, link_counters()));
    if (auto message = wire::parse_neighbour_message(frame)) {
        if (index_ != 0) message->is_request = false;
        router_.neighbours.handle(*message, verbs_.now);
    } else if (index_ == 0) {
        echoes_.handle(frame);
        groups_.handle(frame, verbs_.now);
    }
}

RoceQp* Engine::handle_packet(const wire::Packet& packet, std::uint32_t frame_bytes) {
    if (packet.service() == wire::Service::ud) {
        handle_datagram(packet, frame_bytes);
        return nullptr;
    }
    RoceQp* qp = own_qp(packet.destination_qpn());
    if (packet.opcode() == wire::cnp_opcode) {
        congestion_.handle_cnp(qp, packet, verbs_.now);
        return nullptr;
    }
    if (qp == nullptr || !accepts(*qp, packet)) {
        handle_stray(qp, packet, frame_bytes);
        return nullptr;
    }
    qp->count_received(frame_bytes);
    congestion_.inspect(*qp, packet, verbs_.now);
    if (packet.traits().is_response()) {
        requester_.handle_response(*qp, packet);
        return qp;
    }

    if (!std::exchange(qp->responder.heard_from_peer, true) && qp->state() == abi::QpState::rtr) {
        verbs_.raise_event(*qp, abi::AsyncEventType::communication_established);
    }
    if (qp->is_reliable()) {
        responder_.handle_reliable_request(*qp, packet);
    } else {
        responder_.handle_unreliable_request(*qp, packet);
    }
    return qp;
}

[[gnu::noinline]] void Engine::handle_datagram(const wire::Packet& packet,
                                               std::uint32_t frame_bytes) {
    if (packet.traits().operation != wire::Operation::send) {
        ++counters_.rx_malformed;
        return;
    }
    const Qpn number = packet.destination_qpn();
    if (number == Qpn::multicast) {
        for (QueuePair* member : registry_.members_of(packet.destination())) {
            RoceQp* qp = as_roce(member);
            if (qp->core != index_) continue;
            const bool blocked = qp->block_own_multicast && packet.source_qpn() == qp->number &&
                                 config_.index_of(packet.source());
            if (!qp->can_receive() || blocked) continue;
            qp->count_received(frame_bytes);
            responder_.handle_datagram(*qp, packet);
        }
        return;
    }

    const std::optional<std::uint8_t> address_index = config_.index_of(packet.destination());
    if (address_index && number == Qpn::management)
        return handle_management(packet, *address_index);
    RoceQp* qp = own_qp(number);
    if (address_index && qp != nullptr && qp->type == abi::QpType::ud && qp->can_receive()) {
        qp->count_received(frame_bytes);
        congestion_.inspect(*qp, packet, verbs_.now);
        responder_.handle_datagram(*qp, packet);
    } else {
        ++counters_.rx_no_qp;
    }
}

void Engine::handle_report(RoceQp& qp, const wire::Packet& packet) {
    const wire::Report* report = selective_.handle_report(qp, packet);
    if (report == nullptr) return;
    responder_.handle_report(qp, *report);
    requester_.handle_report(qp, *report);
}

// Of the packets that are not of a QP's service, only reports and the connection manager's padded
// ones mean something.
[[gnu::noinline]] void Engine::handle_stray(RoceQp* qp, const wire::Packet& packet,
                                            std::uint32_t frame_bytes) {
    if (packet.opcode() == wire::report_opcode && config_.is_selective() && qp != nullptr &&
        qp->is_reliable() && qp->can_receive() && is_from_peer(*qp, packet)) {
        qp->count_received(frame_bytes);
        return handle_report(*qp, packet);
    }
    const std::optional<std::uint8_t> address_index = config_.index_of(packet.destination());
    if (packet.destination_qpn() == padded_management_qpn && address_index &&
        packet.payload_bytes() >= sizeof(ManagementDatagram::mad) &&
        mad::Header(packet.payload().data()).is_for_connection_manager()) {
        return deliver_management(packet, *address_index);
    }
    ++counters_.rx_no_qp;
}

void Engine::handle_management(const wire::Packet& packet, std::uint8_t address_index) {
    if (packet.qkey() != management_qkey) {
        ++counters_.rx_bad_qkey;
    } else if (packet.payload_bytes() != sizeof(ManagementDatagram::mad)) {
        ++counters_.rx_malformed;
    } else {
        deliver_management(packet, address_index);
    }
}

void Engine::deliver_management(const wire::Packet& packet, std::uint8_t address_index) {
    ManagementDatagram datagram{
        {packet.source(), packet.flow_label(), address_index, 0, packet.traffic_class(), 0}, {}};
    std::memcpy(datagram.mad.data(), packet.payload().data(), datagram.mad.size());
    if (packet.destination_qpn() == Qpn::management) datagram.peer_qpn = packet.source_qpn();
    host_.on_management(datagram);
}

}  // namespace uroce
