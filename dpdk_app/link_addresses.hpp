// The addresses on uroced's command line, checked. Both functions throw an Error.
#pragma once

#include <string>
#include <vector>

#include "host_abi/control.hpp"

namespace uroce {

// The GID table, IPv4 first. A loopback link gets this machine's addresses too.
std::vector<abi::LinkAddress> check_addresses(const std::vector<std::string>& texts, bool loopback);

std::vector<abi::Gid> check_gateways(const std::vector<std::string>& texts,
                                     const std::vector<abi::LinkAddress>& addresses);

}  // namespace uroce
