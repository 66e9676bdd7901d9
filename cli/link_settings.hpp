// What `uroce link add` is told, by flags or by a file. Values stay in the user's words, since
// uroced checks them.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace uroce::cli {

enum class ValueKind {
    text,
    path,  // in a file, relative to that file's folder
    number,
    texts,    // the flag is repeated
    numbers,  // the flag takes them with commas between
};

// A flag of `uroce link add`, the key of the same name, and the flag of uroced that both become.
struct LinkFlag {
    const char* name;
    ValueKind kind;
    const char* placeholder;
    const char* example;  // in TOML
    const char* help;
    const char* port = "";  // the kind of port that it chooses, or belongs to

    bool chooses_port() const { return std::string_view(name) == port; }
};

inline constexpr auto link_flags = std::to_array<LinkFlag>({
    {"cable", ValueKind::path, "PATH", R"("/tmp/cable")",
     "Port: a cable to the link that names the same PATH", "cable"},
    {"netdev", ValueKind::text, "IFACE", R"("eth1")", "Port: an interface, shared with the kernel",
     "netdev"},
    {"pci", ValueKind::text, "BDF", R"("0000:3b:00.0")", "Port: a NIC that DPDK owns", "pci"},
    {"vdev", ValueKind::text, "SPEC", R"("net_af_packet0,iface=veth0")",
     "Port: a DPDK virtual device", "vdev"},
    {"address", ValueKind::texts, "CIDR", R"(["198.18.0.1/24"])",
     "An IPv4 or IPv6 address (repeatable)"},
    {"gateway", ValueKind::texts, "ADDRESS", R"("198.18.0.254")",
     "The router to other subnets (one for each IP version)"},
    {"vlan", ValueKind::number, "ID", "100", "Tag frames with this VLAN"},
    {"mtu", ValueKind::number, "BYTES", "4200", "The Ethernet MTU"},
    {"cores", ValueKind::numbers, "LIST", "[2, 3]", "Pin the dataplane to these cores, and poll"},
    {"driver", ValueKind::text, "NAME", R"("af_packet")",
     "With --netdev: auto, af_packet or af_xdp", "netdev"},
    {"devargs", ValueKind::text, "ARGS", R"("key=value")", "With --pci: the driver's arguments",
     "pci"},
    {"rx-ring", ValueKind::number, "COUNT", "4096", "Frames in the port's receive ring"},
    {"tx-ring", ValueKind::number, "COUNT", "1024", "Frames in the port's transmit ring"},
    {"pfc", ValueKind::numbers, "LIST", "[3, 4]",
     "The lossless priorities; or global, for 802.3x pause"},
    {"trust", ValueKind::text, "FIELD", R"("dscp")",
     "What decides a packet's priority: dscp or pcp"},
    {"dscp-priority", ValueKind::texts, "DSCP=PRIORITY", R"(["26=3"])",
     "Give a DSCP another priority than DSCP / 8 (repeatable)"},
    {"tos", ValueKind::number, "BYTE", "104", "The traffic class of QPs that ask for none"},
    {"dcqcn", ValueKind::text, "PROFILE", R"("connectx")",
     "Congestion control: connectx, paper or off"},
    {"dcqcn-set", ValueKind::texts, "NAME=VALUE", R"(["rpg_ai_rate=5"])",
     "Change a parameter of the profile (repeatable)"},
    {"cnp-dscp", ValueKind::number, "DSCP", "48", "The DSCP of congestion notifications"},
    {"speed", ValueKind::number, "MBPS", "25000", "The link's rate, for pause times and DCQCN"},
    {"group", ValueKind::text, "NAME", R"("rdma")", "Let this group's members use the link too"},
});

struct Setting {
    std::string flag;  // without its dashes
    std::string value;
    std::string origin;  // "FILE:LINE", or empty for the command line
};

struct LinkSettings {
    std::string name;
    std::vector<Setting> values;
    std::optional<bool> foreground;
    bool lid = false;
    bool leave_when_unused = false;

    const Setting* find(std::string_view flag) const {
        for (const Setting& setting : values) {
            if (setting.flag == flag) return &setting;
        }
        return nullptr;
    }
};

}  // namespace uroce::cli
