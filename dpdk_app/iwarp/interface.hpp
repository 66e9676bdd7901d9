// The kernel's interface to which an iWARP link ties its sockets. For a loopback link that is `lo`,
// so that it can neither reach another host nor be reached by one.
#pragma once

#include "link_settings/settings.hpp"
#include "ports/kernel/gid_table.hpp"
#include "ports/kernel/interface.hpp"

namespace uroce::iwarp {

class Interface {
public:
    // `on_change` is told whether the addresses are among what has changed.
    Interface(const LinkSettings& settings, EventLoop& loop, std::function<void(bool)> on_change);

    unsigned index() const { return index_; }
    const InterfaceState& state() const { return state_; }
    const std::vector<LinkAddress>& addresses() const { return addresses_; }

    std::optional<KernelRoute> route_to(const Gid& destination) {
        return find_route(netlink_, addresses_, destination);
    }
    bool reaches(const AddressPair& pair);

private:
    void follow(const Netlink::News& news);

    const bool is_loopback_;
    const unsigned index_;
    std::function<void(bool)> on_change_;
    Netlink netlink_;
    InterfaceState state_;
    GidTable gids_;
    std::vector<LinkAddress> addresses_;
};

}  // namespace uroce::iwarp
