#include "dpdk_app/roce/link.hpp"

#include <spdlog/spdlog.h>

#include "common/os/entropy.hpp"
#include "roce_engine/management/mad_header.hpp"

namespace uroce {
namespace {

// Unless the user has chosen, the peer is assumed to be like us. Its ring must hold a window of
// requests and one of replies, and a long ring leaves as much again for other QPs.
void choose_window(const DeviceFacts& facts, std::optional<std::uint32_t> chosen_bytes,
                   EngineConfig& config) {
    const EngineConfig usual;
    const std::uint32_t ring = facts.receive_ring_frames;
    config.window_bytes = chosen_bytes.value_or(usual.window_bytes);
    config.span_bytes = chosen_bytes.value_or(usual.span_bytes);
    config.window_packets = usual.window_packets;
    if (!chosen_bytes && ring != 0)
        config.window_packets = std::max(std::min(ring / 2, 256U), ring / 4);
    if (!chosen_bytes && facts.window_bytes != 0)
        config.window_packets =
            std::max(facts.window_bytes / config.max_path_mtu, packets_per_turn);
    // One such QP alone is not slowed, since its window does that.
    if (ring != 0) {
        config.congestion.first_mark_fill =
            std::clamp(1.0 * config.window_at(config.max_path_mtu) / ring, 0.125, 0.25);
    }
}

// What a device's facts mean for the engine of the link that is on it.
void apply_facts(const DeviceFacts& facts, const LinkSettings& settings, EngineConfig& config) {
    config.max_path_mtu = std::max(wire::path_mtu_for(facts.usable_mtu), wire::min_path_mtu);
    if (facts.mac) config.mac = *facts.mac;
    if (facts.addresses) config.addresses = *facts.addresses;
    config.neighbour_source = facts.neighbours;
    config.reports_groups = facts.needs_group_reports;
    choose_window(facts, settings.window_bytes, config);
    config.least_read_piece = facts.batch_bytes / config.max_path_mtu;
    if (settings.port.decides_speed && facts.speed_megabits != 0)
        config.congestion.link_bits_per_second = facts.speed_megabits * 1e6;
    config.congestion.port_sends_pauses = facts.sends_pauses;
}

EngineConfig make_config(const LinkSettings& settings, Device& device) {
    EngineConfig config{.addresses = settings.addresses,
                        .gateways = settings.gateways,
                        .vlan = settings.vlan,
                        .loopback = settings.port.kind == PortKind::loopback,
                        .recovery = settings.recovery,
                        .congestion = settings.congestion,
                        .seed = unguessable_number(),
                        .key_source = unguessable_number};
    if (!settings.addresses.empty()) config.mac = mac_derived_from(settings.addresses.front().gid);
    apply_facts(device.current_facts(), settings, config);
    return config;
}

}  // namespace

RoceLink::RoceLink(const LinkSettings& wanted, Eal& eal, EventLoop& loop)
    : Link(wanted, eal),
      device_(blaming(name_of(settings().port.kind),
                      [&] { return open_device(settings().port, loop); })),
      inbox_(loop),
      strays_(loop),
      dataplane_(make_config(settings(), *device_), *this, device_->queues(),
                 settings().core_count(), !settings().cores.empty()) {
    const std::vector<Port*> queues = device_->queues();
    for (unsigned core = 0; core < queues.size(); ++core) {
        if (const int fd = queues[core]->wake_descriptor(); fd >= 0) dataplane_.wake_on(fd, core);
    }
    for (const LinkAddress& own : settings().addresses) {
        if (!is_ipv4(own.gid)) device_->set_membership(solicited_node_group(own.gid), true);
    }
    strays_.on_arrival = [this](const auto& strays) { dataplane_.settle(strays); };
    for (const std::string& note : device_->notes()) spdlog::info("{}", note);
    start_cores([&] {
        blaming(name_of(settings().port.kind), [this] { device_->start(*this); });
        services_ = std::make_unique<Services>(*this, loop);
    });
}

RoceLink::~RoceLink() {
    services_.reset();
    device_->stop();
    stop_cores();
}

abi::LinkInfo RoceLink::describe() {
    const EngineConfig& config = dataplane_.config();
    abi::LinkInfo info = basic_info(config.mac, config.addresses);
    info.mtu_bytes = device_->mtu();
    info.max_path_mtu_bytes = config.max_path_mtu;
    info.interface_index = device_->interface_index();
    const Counters counters = dataplane_.counters().engines;
    info.bad_pkeys = counters.rx_bad_pkey;
    info.bad_qkeys = counters.rx_bad_qkey;
    return info;
}

abi::Way RoceLink::way_to(const Gid& destination) {
    using abi::Reach;
    const EngineConfig& config = dataplane_.config();
    abi::Way way = abi::way_by_addresses(config.addresses, config.loopback, destination);
    if (way.reach == Reach::none || way.reach == Reach::own_address) return way;
    if (device_->interface_index() == 0) {
        if (config.next_hop(destination) != destination) way.reach = Reach::routed;
        return way;
    }
    return way_by_route(way, config.addresses, device_->route_to(destination));
}

Link::Reading RoceLink::counters() {
    const RoceDataplane::Totals totals = dataplane_.counters();
    const Time now = monotonic_now();
    NamedCounters all = totals.engines.named();
    const auto add = [&all](const auto& more) { all.insert(all.end(), more.begin(), more.end()); };
    add(services_->cm.counters().named());
    add(services_->mad.agents().counters().named());
    add(device_->counters());
    add(totals.instruments);
    all.emplace_back("cm_inbox_overflows", inbox_.overflows());
    return {std::move(all), now};
}

void RoceLink::on_management(const ManagementDatagram& datagram) {
    inbox_.push(datagram, mad::Header(datagram.mad.data()).is_for_connection_manager());
}

void RoceLink::on_membership(const Gid& group, bool joined) {
    device_->set_membership(group, joined);
}

void RoceLink::reconfigure() {
    const EngineConfig before = dataplane_.config();
    dataplane_.call_first_engine(
        [&](Engine& engine) {
            EngineConfig config = before;
            apply_facts(device_->current_facts(), settings(), config);
            engine.reconfigure(config);
        },
        dataplane_.all());
    const bool new_gids = !std::ranges::equal(before.addresses, dataplane_.config().addresses, {},
                                              &LinkAddress::gid, &LinkAddress::gid);
    const bool new_settings = before.max_path_mtu != dataplane_.config().max_path_mtu;
    if ((new_gids || new_settings) && on_settings_change) on_settings_change(new_gids);
}

void RoceLink::while_paused(const std::function<void()>& work) {
    dataplane_.call(dataplane_.all(), work);
}

void RoceLink::set_wake_descriptor(int descriptor) {
    dataplane_.stop_waking_on(std::exchange(wake_descriptor_, descriptor), 0);
    if (descriptor >= 0) dataplane_.wake_on(descriptor, 0);
}

void RoceLink::set_up(bool up) {
    if (up && !is_up()) dataplane_.call_first_engine(&Engine::handle_port_up, dataplane_.all());
    note_port_state(up);
}

}  // namespace uroce
