// A plan's [[port]] tables.
#include <fmt/core.h>

#include "lab/plan/sections.hpp"

namespace uroce::tester {
namespace {

// In the order of DeviceKind.
constexpr std::array<std::string_view, 5> kind_names{"virtual time", "cable", "netdev", "pci",
                                                     "vdev"};

LinkAddress read_address(const Value& value) {
    const std::optional<LinkAddress> address = parse_link_address(value.text());
    if (!address || is_multicast(address->gid)) {
        value.refuse(fmt::format(R"({} cannot be "{}"; give an address such as "198.18.0.1/24")",
                                 value.key(), toml_file::shortened(value.text())));
    }
    return *address;
}

Flaws read_flaws(const Value& table) {
    table.allow_only({"swallows-pauses", "drops", "misses", "top-rate"});
    Flaws flaws;
    if (const Value* v = table.find("swallows-pauses")) {
        const std::size_t which = v->choice({"sent", "received", "both"});
        flaws.swallows_sent_pauses = which != 1;
        flaws.swallows_received_pauses = which != 0;
    }
    if (const Value* v = table.find("drops")) flaws.drops = v->fraction();
    if (const Value* v = table.find("misses")) flaws.misses = v->fraction();
    if (const Value* v = table.find("top-rate")) flaws.top_bits_per_second = v->rate(1e6, 1.6e12);
    return flaws;
}

void read_device(const Value& table, PlannedPort& port) {
    for (std::size_t kind = 1; kind < kind_names.size(); ++kind) {
        const Value* v = table.find(kind_names[kind]);
        if (v == nullptr) continue;
        if (port.kind != DeviceKind::virtual_time)
            v->refuse("a port has only one of cable, netdev, pci and vdev");
        port.kind = static_cast<DeviceKind>(kind);
        port.device = port.kind == DeviceKind::cable ? v->path() : v->name();
        port.origin = v->origin();
    }
    const bool is_virtual = port.kind == DeviceKind::virtual_time;
    for (const std::string_view key : {"rank", "core", "gateway"}) {
        if (!is_virtual || table.find(key) == nullptr) continue;
        table.at(key).refuse(
            fmt::format("{} is for a port with a cable, netdev, pci or vdev", key));
    }
    if (const Value* v = table.find("flaws")) {
        if (!is_virtual) v->refuse("only a port in virtual time can be given flaws");
        port.flaws = read_flaws(*v);
    }
}

PlannedPort read_port(const Value& table, std::size_t index) {
    table.allow_only({"name", "cable", "netdev", "pci", "vdev", "address", "gateway", "vlan",
                      "rank", "core", "rate", "expect", "flaws"});
    PlannedPort port{.name = table.at("name").name(), .origin = table.origin()};
    if (port.name.find(',') != std::string::npos)
        table.at("name").refuse("a port's name has no comma");
    read_device(table, port);
    // No address is made up for a port that is on a real network.
    port.address =
        table.find("address") != nullptr || port.is_hardware()
            ? read_address(table.at("address"))
            : parse_link_address(fmt::format("198.18.0.{}/24", index + 1)).value_or(LinkAddress{});
    if (const Value* v = table.find("gateway")) {
        port.gateway = read_address(*v).gid;
        if (!on_subnet(port.address, *port.gateway))
            v->refuse("the gateway is not on the port's subnet");
    }
    if (const Value* v = table.find("vlan"))
        port.vlan = static_cast<std::uint16_t>(v->integer(1, 4094));
    if (const Value* v = table.find("rank"))
        port.rank = static_cast<unsigned>(v->integer(0, max_ports - 1));
    if (const Value* v = table.find("core")) port.core = static_cast<unsigned>(v->integer(0, 1023));
    if (const Value* v = table.find("rate")) port.bits_per_second = read_rate(*v);
    return port;
}

void refuse_clash(const Value& table, const PlannedPort& port, const PlannedPort& earlier) {
    const auto refuse = [&](const std::string& what) {
        table.refuse(fmt::format("ports {} and {} {}", toml_file::shortened(earlier.name),
                                 toml_file::shortened(port.name), what));
    };
    const bool is_virtual = port.kind == DeviceKind::virtual_time;
    if (port.name == earlier.name) refuse("have the same name");
    if (same(port.address.gid, earlier.address.gid)) refuse("have the same address");
    if (is_ipv4(port.address.gid) != is_ipv4(earlier.address.gid)) refuse("mix IPv4 and IPv6");
    if (is_virtual != (earlier.kind == DeviceKind::virtual_time)) {
        refuse(
            "mix virtual and real time; give each port a cable, netdev, pci or vdev, or give none");
    }
    if (!is_virtual && port.rank == earlier.rank && port.description() == earlier.description()) {
        refuse("have the same device");
    }
}

}  // namespace

std::string PlannedPort::description() const {
    return std::string(kind_names[static_cast<std::size_t>(kind)]) + (device.empty() ? "" : " ") +
           device;
}

std::vector<PlannedPort> read_ports(const Value& list) {
    std::vector<PlannedPort> ports;
    for (const Value& table : list.items()) {
        if (ports.size() == max_ports)
            table.refuse(fmt::format("a plan has at most {} ports", max_ports));
        PlannedPort port = read_port(table, ports.size());
        for (const PlannedPort& earlier : ports) refuse_clash(table, port, earlier);
        ports.push_back(std::move(port));
    }
    if (ports.size() < 2) list.refuse("a plan needs at least two ports");
    return ports;
}

}  // namespace uroce::tester
