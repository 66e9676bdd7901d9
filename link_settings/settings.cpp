#include "link_settings/settings.hpp"

#include <grp.h>

#include <bit>

#include "common/os/cores.hpp"
#include "common/os/pci.hpp"
#include "host_abi/runtime_dir.hpp"
#include "link_settings/congestion_options.hpp"
#include "link_settings/link_addresses.hpp"
#include "roce_engine/wire/layout.hpp"

namespace uroce {

namespace {

constexpr std::uint32_t least_mtu = wire::min_path_mtu + wire::max_overhead_bytes, most_mtu = 9000;
constexpr std::uint32_t ethernet_mtu = 1500, full_path_mtu_ethernet_mtu = 4200;
static_assert(wire::path_mtu_for(full_path_mtu_ethernet_mtu) == wire::max_path_mtu);
constexpr unsigned most_vlan = 4094;
constexpr unsigned least_ring = 64, most_ring = 32768;

std::uint32_t check_mtu(const std::string& text) {
    const std::optional<unsigned> mtu = whole_number(text);
    if (!mtu || *mtu < least_mtu || *mtu > most_mtu) {
        refuse("--mtu " + text + " is not an Ethernet MTU; give " + std::to_string(least_mtu) +
               " to " + std::to_string(most_mtu) + " bytes");
    }
    return *mtu;
}

// A list such as "2,3" or "4-7".
std::vector<unsigned> check_cores(const std::string& text) {
    const std::vector<unsigned> allowed = allowed_cores();
    std::vector<unsigned> cores;
    for (std::size_t at = 0; at <= text.size();) {
        const std::string_view item = std::string_view(text).substr(at, text.find(',', at) - at);
        at += item.size() + 1;
        const std::size_t dash = item.find('-');
        const std::optional<unsigned> first = whole_number(item.substr(0, dash));
        const auto last =
            dash == std::string_view::npos ? first : whole_number(item.substr(dash + 1));
        if (!first || !last || *last < *first) {
            refuse("--cores " + text + " is not a list of cores; write it like 2, 2,3 or 4-7");
        }
        for (unsigned core = *first; core <= *last; ++core) {
            if (std::find(allowed.begin(), allowed.end(), core) == allowed.end()) {
                refuse("--cores " + text +
                       " names a core that this process may not use; its cores lie between " +
                       std::to_string(allowed.front()) + " and " + std::to_string(allowed.back()));
            }
            if (std::find(cores.begin(), cores.end(), core) != cores.end()) {
                refuse("--cores " + text + " names core " + std::to_string(core) + " twice");
            }
            cores.push_back(core);
        }
    }
    if (cores.size() > abi::max_cores) {
        refuse("--cores " + text + " names more than the " + std::to_string(abi::max_cores) +
               " cores that a link can use");
    }
    return cores;
}

std::uint16_t check_vlan(const std::string& text) {
    const std::optional<unsigned> id = whole_number(text);
    if (!id || *id == 0 || *id > most_vlan) {
        refuse("--vlan " + text + " is not a VLAN ID; give 1 to " + std::to_string(most_vlan));
    }
    return static_cast<std::uint16_t>(*id);
}

std::uint32_t check_ring(const std::string& flag, const std::string& text) {
    const std::optional<unsigned> frames = whole_number(text);
    if (!frames || !std::has_single_bit(*frames) || *frames < least_ring || *frames > most_ring) {
        refuse(flag + " " + text + " is not a ring's size; give a power of two from " +
               std::to_string(least_ring) + " to " + std::to_string(most_ring));
    }
    return *frames;
}

NetdevDriver check_driver(const std::string& text) {
    if (text == "auto") return NetdevDriver::automatic;
    if (text == "af_packet") return NetdevDriver::af_packet;
    if (text == "af_xdp") return NetdevDriver::af_xdp;
    refuse("--driver " + text + " is not a driver; give auto, af_packet or af_xdp");
}

Group check_group(const std::string& text) {
    if (const group* found = ::getgrnam(text.c_str())) return {text, found->gr_gid};
    const std::optional<unsigned> number = whole_number(text);
    if (!number || *number == static_cast<gid_t>(-1))
        refuse("--group " + text + " is not a group; give a name from `getent group`, or a number");
    return {text, *number};
}

void choose_port(const Arguments& arguments, LinkSettings& options) {
    const auto consider = [&](PortKind kind, const std::optional<std::string>& argument) {
        if (!argument) return;
        const std::string flag = std::string("--") + name_of(kind);
        if (options.port.kind != PortKind::loopback) {
            refuse(std::string("a link has one port; give --") + name_of(options.port.kind) +
                   " or " + flag + ", not both");
        }
        if (argument->empty()) refuse(flag + " is empty; give it a value");
        options.port.kind = kind;
        options.port.argument = *argument;
    };
    consider(PortKind::cable, arguments.cable);
    consider(PortKind::netdev, arguments.netdev);
    consider(PortKind::pci, arguments.pci);
    consider(PortKind::vdev, arguments.vdev);
}

void refuse_flags_of_other_ports(const Arguments& arguments, PortKind port) {
    using enum PortKind;
    if (arguments.lid && port != loopback) {
        refuse(std::string("--lid works only on a loopback link; leave out --") + name_of(port));
    }
    if (arguments.driver && port != netdev) refuse("--driver works only with --netdev");
    if (arguments.devargs && port != pci) refuse("--devargs works only with --pci");
    if ((arguments.rx_ring || arguments.tx_ring) && (port == loopback || port == cable)) {
        refuse("--rx-ring and --tx-ring work only with --netdev, --pci or --vdev");
    }
    if ((arguments.vlan || !arguments.gateways.empty()) && port == loopback) {
        refuse("--vlan and --gateway work only with --cable, --pci or --vdev");
    }
    if (port != netdev) return;
    const auto follows = [](bool given, const std::string& flag, const std::string& remedy) {
        if (given)
            refuse("a --netdev link follows its interface; in place of " + flag + ", " + remedy);
    };
    follows(!arguments.addresses.empty(), "--address", "use `ip address add`");
    follows(!arguments.gateways.empty(), "--gateway", "use `ip route add`");
    follows(arguments.mtu.has_value(), "--mtu", "use `ip link set`");
    follows(arguments.vlan.has_value(), "--vlan", "give --netdev the VLAN's interface");
}

}  // namespace

LinkSettings check_arguments(const Arguments& arguments) {
    if (!abi::is_link_name(arguments.name)) {
        refuse(
            "a link's name has 1 to " + std::to_string(abi::max_link_name_length) +
            " letters, digits, dots, dashes or underscores, and begins with a letter or a digit");
    }
    LinkSettings options{.name = arguments.name,
                         .port = {.devargs = arguments.devargs.value_or("")},
                         .congestion = check_congestion(arguments),
                         .lid = arguments.lid,
                         .leave_when_unused = arguments.leave_when_unused};
    choose_port(arguments, options);
    refuse_flags_of_other_ports(arguments, options.port.kind);

    if (options.port.kind != PortKind::netdev) {
        options.addresses =
            check_addresses(arguments.addresses, options.port.kind == PortKind::loopback);
    }
    options.gateways = check_gateways(arguments.gateways, options.addresses);
    if (arguments.group) options.group = check_group(*arguments.group);
    if (arguments.vlan) options.vlan = check_vlan(*arguments.vlan);
    if (arguments.driver) options.port.driver = check_driver(*arguments.driver);
    if (arguments.rx_ring)
        options.port.receive_ring_frames = check_ring("--rx-ring", *arguments.rx_ring);
    if (arguments.tx_ring)
        options.port.transmit_ring_frames = check_ring("--tx-ring", *arguments.tx_ring);

    const bool on_this_machine =
        options.port.kind == PortKind::loopback || options.port.kind == PortKind::cable;
    options.port.mtu = on_this_machine ? full_path_mtu_ethernet_mtu : ethernet_mtu;
    options.port.decides_speed = !arguments.speed && (options.port.kind == PortKind::netdev ||
                                                      options.port.kind == PortKind::pci);
    if (arguments.mtu) options.port.mtu = check_mtu(*arguments.mtu);
    if (arguments.cores) options.cores = check_cores(*arguments.cores);
    if (options.port.kind == PortKind::pci)
        options.port.argument = check_pci_device(options.port.argument);
    options.port.most_queues = options.core_count();
    options.port.lossless_priorities = options.congestion.lossless;
    options.port.global_pause = options.congestion.global_pause;
    return options;
}

}  // namespace uroce
