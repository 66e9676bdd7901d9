#include "dpdk_app/link.hpp"

#include <spdlog/spdlog.h>

#include "common/os/entropy.hpp"
#include "roce_engine/management/mad_header.hpp"

namespace uroce {
namespace {

static_assert(DeviceFacts::max_addresses <= abi::max_addresses);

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

// The MAC's EUI-64, with a hash of the name in the middle: loopback links all have one MAC, and
// librdmacm tells devices apart by this.
std::uint64_t make_guid(const MacAddress& mac, const std::string& name) {
    const std::size_t hash = std::hash<std::string>{}(name);
    return std::bit_cast<std::uint64_t>(
        std::array<std::uint8_t, 8>{mac[0], mac[1], mac[2], static_cast<std::uint8_t>(hash >> 8),
                                    static_cast<std::uint8_t>(hash), mac[3], mac[4], mac[5]});
}

}  // namespace

Link::Link(LinkSettings settings, Eal& eal, EventLoop& loop)
    : settings_(std::move(settings)),
      eal_(eal),
      device_(
          blaming(name_of(settings_.port.kind), [&] { return open_device(settings_.port, loop); })),
      inbox_(loop),
      strays_(loop),
      dataplane_(make_config(settings_, *device_), *this, device_->queues(), settings_.core_count(),
                 !settings_.cores.empty()) {
    const std::vector<Port*> queues = device_->queues();
    for (unsigned core = 0; core < queues.size(); ++core) {
        if (const int fd = queues[core]->wake_descriptor(); fd >= 0) dataplane_.wake_on(fd, core);
    }
    for (const LinkAddress& own : settings_.addresses) {
        if (!is_ipv4(own.gid)) device_->set_membership(solicited_node_group(own.gid), true);
    }
    strays_.on_arrival = [this](const auto& strays) { dataplane_.settle(strays); };
    for (const std::string& note : device_->notes()) spdlog::info("{}", note);
    eal_.launch([this](unsigned core) { dataplane_.run(core); });
    try {
        set_process_count(0);
        blaming(name_of(settings_.port.kind), [this] { device_->start(*this); });
    } catch (...) {
        dataplane_.stop();
        eal_.join();
        throw;
    }
}

Link::~Link() {
    device_->stop();
    dataplane_.stop();
    eal_.join();
}

abi::LinkInfo Link::describe() {
    const EngineConfig& config = dataplane_.config();
    abi::LinkInfo info{.pid = ::getpid(),
                       .mtu_bytes = device_->mtu(),
                       .max_path_mtu_bytes = config.max_path_mtu,
                       .address_count = static_cast<std::uint32_t>(config.addresses.size()),
                       .guid = make_guid(config.mac, settings_.name),
                       .started_at_ns = static_cast<std::uint64_t>(started_at_.count()),
                       .lid = settings_.lid ? std::uint16_t{1} : std::uint16_t{0},
                       .mac = config.mac,
                       .up = up_,
                       .loopback = config.loopback,
                       .interface_index = device_->interface_index()};
    std::copy(config.addresses.begin(), config.addresses.end(), info.addresses.begin());
    std::ranges::copy(config.gateways, info.gateways.begin());
    const Counters counters = dataplane_.counters().engines;
    info.bad_pkeys = counters.rx_bad_pkey;
    info.bad_qkeys = counters.rx_bad_qkey;
    return info;
}

abi::Way Link::way_to(const Gid& destination) {
    using abi::Reach;
    const EngineConfig& config = dataplane_.config();
    abi::Way way = abi::way_by_addresses(config.addresses, config.loopback, destination);
    if (way.reach == Reach::none || way.reach == Reach::own_address) return way;
    if (device_->interface_index() == 0) {
        if (config.next_hop(destination) != destination) way.reach = Reach::routed;
        return way;
    }
    const std::optional<KernelRoute> route = device_->route_to(destination);
    const bool is_preferred = route && route->is_preferred;
    if (way.reach == Reach::on_subnet && !is_preferred) return {Reach::on_spare_subnet, way.source};
    if (route && config.index_of(route->source)) way.source = route->source;
    if (route && way.reach != Reach::on_subnet)
        way.reach = is_preferred ? Reach::preferred : Reach::routed;
    return way;
}

// The other end of a cable is on this machine too, and is taken to be as busy as this one.
void Link::set_process_count(std::size_t processes) {
    const std::size_t pollers =
        (dataplane_.core_count() + processes) * (settings_.port.kind == PortKind::cable ? 2 : 1);
    const bool dedicated = pollers <= allowed_cores().size();
    dataplane_.set_dedicated_cores(dedicated ? settings_.cores : std::vector<unsigned>{});
}

void Link::on_management(const ManagementDatagram& datagram) {
    inbox_.push(datagram, mad::Header(datagram.mad.data()).is_for_connection_manager());
}

void Link::on_membership(const Gid& group, bool joined) {
    device_->set_membership(group, joined);
}

void Link::reconfigure() {
    const EngineConfig before = dataplane_.config();
    dataplane_.call_first_engine(
        [&](Engine& engine) {
            EngineConfig config = before;
            apply_facts(device_->current_facts(), settings_, config);
            engine.reconfigure(config);
        },
        dataplane_.all());
    const bool new_gids = !std::ranges::equal(before.addresses, dataplane_.config().addresses, {},
                                              &LinkAddress::gid, &LinkAddress::gid);
    const bool new_settings = before.max_path_mtu != dataplane_.config().max_path_mtu;
    if ((new_gids || new_settings) && on_settings_change) on_settings_change(new_gids);
}

void Link::while_paused(const std::function<void()>& work) {
    dataplane_.call(dataplane_.all(), work);
}

void Link::set_wake_descriptor(int descriptor) {
    dataplane_.stop_waking_on(std::exchange(wake_descriptor_, descriptor), 0);
    if (descriptor >= 0) dataplane_.wake_on(descriptor, 0);
}

void Link::set_up(bool up) {
    if (std::exchange(up_, up) == up) return;
    spdlog::info("the port is {}", up ? "up" : "down");
    if (up) dataplane_.call_first_engine(&Engine::handle_port_up, dataplane_.all());
    if (on_port_change) on_port_change(up);
}

}  // namespace uroce
