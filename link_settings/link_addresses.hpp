// The addresses on uroced's command line, checked. Both functions throw an Error.
#pragma once

#include <string>
#include <vector>

#include "host_abi/control.hpp"

namespace uroce {

// The GID table, IPv4 first. A loopback link gets this machine's addresses too.
std::vector<LinkAddress> check_addresses(const std::vector<std::string>& texts, bool loopback);

std::vector<Gid> check_gateways(const std::vector<std::string>& texts,
                                const std::vector<LinkAddress>& addresses);

}  // namespace uroce
