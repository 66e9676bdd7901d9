// What any link needs that shares an interface with the kernel, whatever it sends there.
#pragma once

#include "ports/device.hpp"
#include "ports/kernel/netlink.hpp"

namespace uroce {

// Returns its index, or throws.
unsigned find_interface(const std::string& name);
std::string advice_on_master(const std::string& name, unsigned master);
bool same_table(const std::vector<LinkAddress>& a, const std::vector<LinkAddress>& b);
std::optional<KernelRoute> find_route(Netlink& netlink, std::span<const LinkAddress> addresses,
                                      const Gid& destination);

}  // namespace uroce
