// A link's settings, checked.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "common/net/address.hpp"
#include "common/net/port_spec.hpp"
#include "host_abi/qp_health.hpp"
#include "host_abi/verbs.hpp"
#include "link_settings/request.hpp"
#include "roce_engine/congestion/settings.hpp"

namespace uroce {

struct Group {
    std::string name;
    gid_t id;
};

struct LinkSettings {
    std::string name;
    abi::TransportKind transport = abi::TransportKind::roce;
    PortSpec port;
    std::vector<LinkAddress> addresses;  // the GID table, unless the kernel decides it
    std::vector<Gid> gateways;
    std::uint16_t vlan = 0;
    std::vector<unsigned> cores;  // one for each dataplane thread; none: one that is not pinned
    CongestionSettings congestion;
    abi::Recovery recovery = abi::Recovery::go_back_n;
    std::optional<std::uint32_t> window_bytes;  // without it, the port decides
    std::optional<Group> group;                 // whose members may use the link
    bool crc = true;                            // whether an iWARP link asks for it
    bool lid = false;
    bool leave_when_unused = false;

    unsigned core_count() const { return cores.empty() ? 1 : static_cast<unsigned>(cores.size()); }
};

// Throws an Error that says what is wrong, which is a SettingError if one setting is to blame.
LinkSettings check_request(const LinkRequest& request);

}  // namespace uroce
