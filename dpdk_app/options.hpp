// uroced's command line, checked.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "dpdk_app/arguments.hpp"
#include "host_abi/control.hpp"
#include "roce_engine/congestion/settings.hpp"

namespace uroce {

enum class PortKind { loopback, cable, netdev, pci, vdev };
enum class NetdevDriver { automatic, af_packet, af_xdp };

struct Group {
    std::string name;
    gid_t id;
};

struct Options {
    std::string name;
    PortKind port = PortKind::loopback;
    std::string port_argument;
    NetdevDriver driver = NetdevDriver::automatic;
    std::string devargs;
    std::uint32_t receive_ring_frames = 2048;
    std::uint32_t transmit_ring_frames = 1024;
    std::vector<abi::LinkAddress> addresses;  // the GID table, unless the kernel decides it
    std::vector<abi::Gid> gateways;
    std::uint16_t vlan = 0;
    std::uint32_t mtu = 0;
    std::vector<unsigned> cores;  // one for each dataplane thread; none: one that is not pinned
    CongestionSettings congestion;
    bool port_decides_speed = false;
    std::optional<Group> group;  // whose members may use the link
    bool lid = false;
    bool leave_when_unused = false;

    unsigned core_count() const { return cores.empty() ? 1 : static_cast<unsigned>(cores.size()); }
};

// As in its flag.
const char* name_of(PortKind kind);

// Throws an Error that says what is wrong.
Options check_arguments(const Arguments& arguments);

}  // namespace uroce
