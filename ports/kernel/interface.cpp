#include "ports/kernel/interface.hpp"

#include <fmt/core.h>

#include "common/os/errors.hpp"
#include "common/os/interface_name.hpp"

namespace uroce {

unsigned find_interface(const std::string& name) {
    const unsigned index = ::if_nametoindex(name.c_str());
    if (index == 0) throw Error(ENODEV, "there is no interface " + name + "; `ip link` lists them");
    return index;
}

std::string advice_on_master(const std::string& name, unsigned master) {
    return fmt::format(
        "{0} is a member of {1}, which has its addresses and neighbours; use --netdev {1}", name,
        interface_name(master));
}

bool same_table(const std::vector<LinkAddress>& a, const std::vector<LinkAddress>& b) {
    return std::ranges::equal(a, b, [](const LinkAddress& x, const LinkAddress& y) {
        return x.gid == y.gid && x.prefix_bits == y.prefix_bits;
    });
}

// A rule may give one of the addresses a table of its own.
std::optional<KernelRoute> find_route(Netlink& netlink, std::span<const LinkAddress> addresses,
                                      const Gid& destination) {
    if (const auto source = netlink.preferred_source(destination)) return {{true, *source}};
    for (const auto& [own, prefix_bits] : addresses) {
        const bool may_serve =
            own != Gid{} && is_ipv4(own) == is_ipv4(destination) && !is_link_local(own);
        if (may_serve && netlink.has_route({own, destination})) return {{false, own}};
    }
    return std::nullopt;
}

}  // namespace uroce
