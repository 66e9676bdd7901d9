#include "dpdk_app/link.hpp"

#include <spdlog/spdlog.h>

#include "dpdk_app/iwarp/link.hpp"
#include "dpdk_app/roce/link.hpp"

namespace uroce {
namespace {

static_assert(DeviceFacts::max_addresses <= abi::max_addresses);

// The MAC's EUI-64, with a hash of the name in the middle: loopback links all have one MAC, and
// librdmacm tells devices apart by this.
std::uint64_t make_guid(const MacAddress& mac, const std::string& name) {
    const std::size_t hash = std::hash<std::string>{}(name);
    return std::bit_cast<std::uint64_t>(
        std::array<std::uint8_t, 8>{mac[0], mac[1], mac[2], static_cast<std::uint8_t>(hash >> 8),
                                    static_cast<std::uint8_t>(hash), mac[3], mac[4], mac[5]});
}

}  // namespace

std::unique_ptr<Link> open_link(const LinkSettings& settings, Eal& eal, EventLoop& loop) {
    if (settings.transport == abi::TransportKind::iwarp)
        return std::make_unique<iwarp::TcpLink>(settings, eal, loop);
    return std::make_unique<RoceLink>(settings, eal, loop);
}

void Link::start_cores(const std::function<void()>& finish_starting) {
    eal_.launch([&cores = dataplane()](unsigned core) { cores.run(core); });
    try {
        set_process_count(0);
        finish_starting();
    } catch (...) {
        stop_cores();
        throw;
    }
}

void Link::stop_cores() {
    dataplane().stop();
    eal_.join();
}

// The other end of a cable is on this machine too, and is taken to be as busy as this one.
void Link::set_process_count(std::size_t processes) {
    const std::size_t pollers =
        (dataplane().core_count() + processes) * (settings_.port.kind == PortKind::cable ? 2 : 1);
    const bool dedicated = pollers <= allowed_cores().size();
    dataplane().set_dedicated_cores(dedicated ? settings_.cores : std::vector<unsigned>{});
}

void Link::note_port_state(bool up) {
    if (std::exchange(up_, up) == up) return;
    spdlog::info("the port is {}", up ? "up" : "down");
    if (on_port_change) on_port_change(up);
}

abi::LinkInfo Link::basic_info(const MacAddress& mac,
                               std::span<const LinkAddress> addresses) const {
    abi::LinkInfo info{.pid = ::getpid(),
                       .address_count = static_cast<std::uint32_t>(addresses.size()),
                       .guid = make_guid(mac, settings_.name),
                       .started_at_ns = static_cast<std::uint64_t>(started_at_.count()),
                       .lid = settings_.lid ? std::uint16_t{1} : std::uint16_t{0},
                       .mac = mac,
                       .up = up_,
                       .loopback = settings_.port.kind == PortKind::loopback,
                       .transport = settings_.transport};
    std::ranges::copy(addresses, info.addresses.begin());
    std::ranges::copy(settings_.gateways, info.gateways.begin());
    return info;
}

abi::Way Link::way_by_route(abi::Way way, std::span<const LinkAddress> addresses,
                            const std::optional<KernelRoute>& route) {
    using abi::Reach;
    const bool is_preferred = route && route->is_preferred;
    if (way.reach == Reach::on_subnet && !is_preferred) return {Reach::on_spare_subnet, way.source};
    if (route && std::ranges::count(addresses, route->source, &LinkAddress::gid) != 0)
        way.source = route->source;
    if (route && way.reach != Reach::on_subnet)
        way.reach = is_preferred ? Reach::preferred : Reach::routed;
    return way;
}

}  // namespace uroce
