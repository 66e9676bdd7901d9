#include "link_settings/table.hpp"

#include <grp.h>

#include <bit>

#include "common/base/text.hpp"
#include "common/os/cores.hpp"
#include "host_abi/limits.hpp"
#include "link_settings/settings.hpp"
#include "roce_engine/wire/layout.hpp"

namespace uroce {
namespace {

constexpr unsigned least_mtu = wire::min_path_mtu + wire::max_overhead_bytes, most_mtu = 9000;
constexpr unsigned most_vlan = 4094;
constexpr unsigned least_ring = 64, most_ring = 32768;
constexpr unsigned most_window_bytes = 1 << 30;
constexpr unsigned most_speed_megabits = 1'600'000;

// Takes "NAME=NUMBER" apart.
std::pair<std::string, std::optional<std::uint64_t>> assignment_in(const std::string& text) {
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos) return {text, std::nullopt};
    return {text.substr(0, equals), whole_number(text.substr(equals + 1))};
}

std::uint32_t ring_frames(const GivenValue& value) {
    const std::uint64_t frames = whole_number(value.text).value_or(0);
    if (!std::has_single_bit(frames) || frames < least_ring || frames > most_ring) {
        value.refuse("is not a ring's size; give a power of two from " +
                     std::to_string(least_ring) + " to " + std::to_string(most_ring));
    }
    return static_cast<std::uint32_t>(frames);
}

void store_transport(const GivenValue& value, LinkSettings& link) {
    using enum abi::TransportKind;
    link.transport = value.text == name_of(iwarp) ? iwarp : roce;
    if (value.text != name_of(link.transport))
        value.refuse("is not a transport; give roce or iwarp");
}

void store_crc(const GivenValue& value, LinkSettings& link) {
    if (value.text != "on" && value.text != "off") value.refuse("is neither on nor off");
    link.crc = value.text == "on";
}

void store_port(const GivenValue& value, LinkSettings& link) {
    link.port.argument = value.text;
}

void store_cores(const GivenValue& value, LinkSettings& link) {
    const std::vector<unsigned> allowed = allowed_cores();
    for (const std::string& item : items_of(value.text)) {
        const std::size_t dash = item.find('-');
        const auto first = whole_number(item.substr(0, dash));
        const auto last = dash == std::string::npos ? first : whole_number(item.substr(dash + 1));
        if (!first || !last || *last < *first)
            value.refuse("is not a list of cores; write it like 2, 2,3 or 4-7");
        for (std::uint64_t core = *first; core <= *last; ++core) {
            if (std::ranges::count(allowed, core) == 0) {
                value.refuse("names a core that this process may not use; its cores lie between " +
                             std::to_string(allowed.front()) + " and " +
                             std::to_string(allowed.back()));
            }
            if (std::ranges::count(link.cores, core) != 0)
                value.refuse("names core " + std::to_string(core) + " twice");
            link.cores.push_back(static_cast<unsigned>(core));
        }
    }
    if (link.cores.size() > abi::max_cores) {
        value.refuse("names more than the " + std::to_string(abi::max_cores) +
                     " cores that a link can use");
    }
    link.port.most_queues = link.core_count();
}

void store_driver(const GivenValue& value, LinkSettings& link) {
    if (value.text == "af_packet") {
        link.port.driver = NetdevDriver::af_packet;
    } else if (value.text == "af_xdp") {
        link.port.driver = NetdevDriver::af_xdp;
    } else if (value.text == "udp") {
        link.port.driver = NetdevDriver::udp;
    } else if (value.text != "auto") {
        value.refuse("is not a driver; give auto, af_packet, af_xdp or udp");
    }
}

void store_recovery(const GivenValue& value, LinkSettings& link) {
    using enum abi::Recovery;
    link.recovery = value.text == name_of(selective) ? selective : go_back_n;
    if (value.text != name_of(link.recovery))
        value.refuse("is not a kind of recovery; give go-back-n or selective");
}

void store_pfc(const GivenValue& value, LinkSettings& link) {
    if (value.text == "global") {
        link.congestion.global_pause = link.port.global_pause = true;
        link.congestion.lossless = all_priorities;
    } else if (value.text != "off") {
        for (const std::string& item : items_of(value.text)) {
            const std::uint64_t priority = whole_number(item).value_or(priority_count);
            if (priority >= priority_count) {
                value.refuse(
                    "is not a list of priorities; give some of 0 to 7 as in 3,4, or global or off");
            }
            link.congestion.lossless |= only_priority(static_cast<unsigned>(priority));
        }
    }
    link.port.lossless_priorities = link.congestion.lossless;
}

void store_trust(const GivenValue& value, LinkSettings& link) {
    if (value.text != "dscp" && value.text != "pcp")
        value.refuse("is not a field that holds a priority; give dscp or pcp");
    link.congestion.trust = value.text == "dscp" ? Trust::dscp : Trust::vlan_priority;
}

void store_dscp_priority(const GivenValue& value, LinkSettings& link) {
    const auto [name, priority] = assignment_in(value.text);
    const auto dscp = whole_number(name);
    if (!dscp || *dscp >= dscp_count || !priority || *priority >= priority_count)
        value.refuse("does not map a DSCP (0 to 63) to a priority (0 to 7); write it like 26=3");
    link.congestion.priority_of_dscp[*dscp] = static_cast<std::uint8_t>(*priority);
}

void store_dcqcn(const GivenValue& value, LinkSettings& link) {
    link.congestion.dcqcn = DcqcnProfile::named(value.text);
    if (!link.congestion.dcqcn && value.text != "off")
        value.refuse("is not a profile; give connectx, paper or off");
}

void store_dcqcn_parameter(const GivenValue& value, LinkSettings& link) {
    std::optional<DcqcnProfile>& profile = link.congestion.dcqcn;
    if (!profile) value.refuse("has no effect; leave out --dcqcn off");
    const auto [name, number] = assignment_in(value.text);
    if (!number) value.refuse("has no whole number; write it like rpg_ai_rate=5");
    if (const auto mistake = profile->set(name, *number)) value.refuse(*mistake);
}

void store_group(const GivenValue& value, LinkSettings& link) {
    constexpr auto no_group = static_cast<gid_t>(-1);
    const group* found = ::getgrnam(value.text.c_str());
    const auto id = found != nullptr ? found->gr_gid : whole_number(value.text).value_or(no_group);
    if (id >= no_group)
        value.refuse("is not a group; give a name from `getent group`, or a number");
    link.group = Group{value.text, static_cast<gid_t>(id)};
}

}  // namespace

std::span<const Setting> setting_table() {
    using enum PortKind;
    using enum ValueKind;
    static const PortScope routed{{cable, pci, vdev},
                                  "--vlan and --gateway work only with --cable, --pci or --vdev"};
    static const PortScope with_rings{
        {netdev, pci, vdev}, "--rx-ring and --tx-ring work only with --netdev, --pci or --vdev"};

    using enum abi::TransportKind;
    constexpr TransportScope both{};
    constexpr TransportScope for_frames{
        roce, "it uses the kernel's TCP sockets, on loopback or with --netdev"};
    constexpr TransportScope for_own_network{
        roce, "it has the kernel's addresses, routes, VLANs and MTU, which `ip` changes"};
    constexpr TransportScope for_congestion{roce,
                                            "TCP repairs losses and controls congestion for it"};
    constexpr TransportScope for_priorities{
        roce, "it has no priorities, and each program sets its own type of service"};
    constexpr TransportScope for_mpa{
        iwarp, "its packets always have an ICRC, and only --transport iwarp has a choice"};

    // clang-format off
    static const std::vector<Setting> table{
        {"transport", text, "NAME", R"("iwarp")", "What carries the verbs: roce, or iwarp over TCP",
         both, store_transport},
        {"cable", path, "PATH", R"("/tmp/cable")",
         "Port: a cable to the link that names the same PATH", for_frames, store_port, {{cable}}},
        {"netdev", text, "IFACE", R"("eth1")",
         "Port: an interface, shared with the kernel", both, store_port, {{netdev}}},
        {"pci", text, "BDF", R"("0000:3b:00.0")",
         "Port: a NIC that DPDK owns", for_frames, store_port, {{pci}}},
        {"vdev", text, "SPEC", R"("net_af_packet0,iface=veth0")",
         "Port: a DPDK virtual device", for_frames, store_port, {{vdev}}},
        {"address", texts, "CIDR", R"(["198.18.0.1/24"])", "An IPv4 or IPv6 address (repeatable)",
         for_own_network, store_address, {}, "use `ip address add`", finish_addresses},
        {"gateway", texts, "ADDRESS", R"("198.18.0.254")",
         "The router to other subnets (one for each IP version)",
         for_own_network, store_gateway, routed, "use `ip route add`"},
        {"vlan", number, "ID", "100", "Tag frames with this VLAN", for_own_network,
         [](auto& value, auto& link) {
             link.vlan = static_cast<std::uint16_t>(value.number(1, most_vlan, "a VLAN ID"));
         }, routed, "give --netdev the VLAN's interface"},
        {"mtu", number, "BYTES", "4200", "The Ethernet MTU", for_own_network,
         [](auto& value, auto& link) {
             link.port.mtu = value.number(least_mtu, most_mtu, "an Ethernet MTU", " bytes");
         }, {}, "use `ip link set`"},
        {"cores", numbers, "LIST", "[2, 3]", "Pin the dataplane to these cores, and poll",
         both, store_cores},
        {"driver", text, "NAME", R"("af_packet")", "With --netdev: auto, af_packet, af_xdp or udp",
         for_frames, store_driver, {{netdev}, "--driver works only with --netdev"}},
        {"devargs", text, "ARGS", R"("key=value")", "With --pci: the driver's arguments", for_frames,
         [](auto& value, auto& link) { link.port.devargs = value.text; },
         {{pci}, "--devargs works only with --pci"}},
        {"rx-ring", number, "COUNT", "4096", "Frames in the port's receive ring", for_frames,
         [](auto& value, auto& link) { link.port.receive_ring_frames = ring_frames(value); },
         with_rings},
        {"tx-ring", number, "COUNT", "1024", "Frames in the port's transmit ring", for_frames,
         [](auto& value, auto& link) { link.port.transmit_ring_frames = ring_frames(value); },
         with_rings},
        {"recovery", text, "KIND", R"("selective")",
         "How losses are repaired: go-back-n or selective", for_congestion, store_recovery},
        {"window", number, "BYTES", "16777216", "What a QP may have sent and unacknowledged",
         for_congestion,
         [](auto& value, auto& link) {
             link.window_bytes =
                 value.number(wire::max_path_mtu, most_window_bytes, "a window", " bytes");
         }},
        {"pfc", numbers, "LIST", "[3, 4]", "The lossless priorities; or global, for 802.3x pause",
         for_priorities, store_pfc},
        {"trust", text, "FIELD", R"("dscp")", "What decides a packet's priority: dscp or pcp",
         for_priorities, store_trust},
        {"dscp-priority", texts, "DSCP=PRIORITY", R"(["26=3"])",
         "Give a DSCP another priority than DSCP / 8 (repeatable)",
         for_priorities, store_dscp_priority},
        {"tos", number, "BYTE", "104", "The traffic class of QPs that ask for none", for_priorities,
         [](auto& value, auto& link) {
             link.congestion.default_dscp =
                 static_cast<std::uint8_t>(value.number(0, UINT8_MAX, "a type of service") >> 2);
         }},
        {"dcqcn", text, "PROFILE", R"("connectx")", "Congestion control: connectx, paper or off",
         for_congestion, store_dcqcn},
        {"dcqcn-set", texts, "NAME=VALUE", R"(["rpg_ai_rate=5"])",
         "Change a parameter of the profile (repeatable)", for_congestion, store_dcqcn_parameter},
        {"cnp-dscp", number, "DSCP", "48", "The DSCP of congestion notifications", for_congestion,
         [](auto& value, auto& link) {
             link.congestion.cnp_dscp =
                 static_cast<std::uint8_t>(value.number(0, dscp_count - 1, "a DSCP"));
         }},
        {"speed", number, "MBPS", "25000", "The link's rate, for pause times and DCQCN",
         for_congestion,
         [](auto& value, auto& link) {
             link.congestion.link_bits_per_second =
                 1e6 * value.number(1, most_speed_megabits, "a speed in Mb/s");
             link.port.decides_speed = false;
         }},
        {"crc", text, "CHOICE", R"("off")", "With iwarp: on, or off unless the peer wants it",
         for_mpa, store_crc},
        {"group", text, "NAME", R"("rdma")", "Let this group's members use the link too",
         both, store_group},
    };
    // clang-format on
    return table;
}

}  // namespace uroce
