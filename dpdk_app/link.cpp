#include "dpdk_app/link.hpp"

#include <spdlog/spdlog.h>

#include <random>

#include "dpdk_app/ports/cable_port.hpp"
#include "dpdk_app/ports/ethdev_port.hpp"
#include "dpdk_app/system/clock.hpp"

namespace uroce {
namespace {

constexpr Time device_poll_interval = std::chrono::milliseconds(200);

std::unique_ptr<Port> make_port(const Options& options) {
    if (options.port == PortKind::cable) return std::make_unique<CablePort>();
    if (options.port == PortKind::loopback) return EthdevPort::loopback();
    return EthdevPort::virtual_device(options.port_argument, options.mtu);
}

EngineConfig make_config(const Options& options, const Port& port) {
    std::random_device entropy;
    EngineConfig config{.mac = mac_derived_from(options.addresses.front().gid),
                        .addresses = options.addresses,
                        .max_path_mtu = wire::path_mtu_for(options.mtu),
                        .loopback = options.port == PortKind::loopback,
                        .seed = std::uint64_t{entropy()} << 32 | entropy()};
    if (options.port == PortKind::vdev) {
        config.mac = static_cast<const EthdevPort&>(port).mac().value_or(config.mac);
    }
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

Link::Link(Options options, Eal& eal, EventLoop& loop)
    : options_(std::move(options)),
      eal_(eal),
      loop_(loop),
      port_(make_port(options_)),
      inbox_(loop),
      dataplane_(make_config(options_, *port_), *this, {port_.get()},
                 static_cast<unsigned>(std::max<std::size_t>(options_.cores.size(), 1)),
                 !options_.cores.empty()),
      device_poll_(loop, [this] { poll_device_state(); }) {
    eal_.launch([this](unsigned core) { dataplane_.run(core); });
    try {
        set_process_count(0);
        watch_port();
    } catch (...) {
        dataplane_.stop();
        eal_.join();
        throw;
    }
}

Link::~Link() {
    cable_.reset();
    dataplane_.stop();
    eal_.join();
}

abi::LinkInfo Link::describe() {
    const EngineConfig& config = dataplane_.config();
    abi::LinkInfo info{.pid = ::getpid(),
                       .mtu_bytes = options_.mtu,
                       .max_path_mtu_bytes = config.max_path_mtu,
                       .address_count = static_cast<std::uint32_t>(config.addresses.size()),
                       .guid = make_guid(config.mac, options_.name),
                       .lid = options_.lid ? std::uint16_t{1} : std::uint16_t{0},
                       .mac = config.mac,
                       .up = up_,
                       .loopback = config.loopback};
    std::copy(config.addresses.begin(), config.addresses.end(), info.addresses.begin());
    dataplane_.call([&](Engine& engine) {
        const Counters counters = engine.counters_of_all_cores();
        info.bad_pkeys = counters.rx_bad_pkey;
        info.bad_qkeys = counters.rx_bad_qkey;
    });
    return info;
}

// The other end of a cable is on this machine too, and is taken to be as busy as this one.
void Link::set_process_count(std::size_t processes) {
    const std::size_t pollers =
        (dataplane_.core_count() + processes) * (options_.port == PortKind::cable ? 2 : 1);
    const bool dedicated = pollers <= allowed_cores().size();
    dataplane_.call([&](Engine&) {
        dataplane_.set_dedicated_cores(dedicated ? options_.cores : std::vector<unsigned>{});
    });
}

void Link::on_management(const ManagementDatagram& datagram) {
    inbox_.push(datagram);
}

void Link::watch_port() {
    switch (options_.port) {
        case PortKind::loopback:
            return set_up(true);
        case PortKind::vdev:
            return poll_device_state();
        case PortKind::cable:
            cable_.emplace(
                loop_, options_.port_argument,
                [this](const cable::Connection* connection) { change_cable(connection); });
    }
}

void Link::change_cable(const cable::Connection* connection) {
    dataplane_.stop_waking_on(cable_eventfd_);
    cable_eventfd_ = connection != nullptr ? connection->wake_us.get() : -1;
    if (connection != nullptr) dataplane_.wake_on(cable_eventfd_);
    dataplane_.call([&](Engine&) { static_cast<CablePort&>(*port_).plug(connection); });
    set_up(connection != nullptr);
}

void Link::poll_device_state() {
    set_up(static_cast<const EthdevPort&>(*port_).is_up());
    device_poll_.set(monotonic_now() + device_poll_interval);
}

void Link::set_up(bool up) {
    if (std::exchange(up_, up) == up) return;
    spdlog::info("the port is {}", up ? "up" : "down");
    if (up) dataplane_.call([](Engine& engine) { engine.handle_port_up(); });
    if (on_port_change) on_port_change(up);
}

}  // namespace uroce
