#pragma once

#include <arpa/inet.h>

#include <algorithm>
#include <string>

#include "host_abi/control.hpp"

namespace uroce::abi {

// "198.18.0.1" or "fd00:198:18::1".
inline std::string address_text(const Gid& gid) {
    constexpr std::array<std::uint8_t, 12> ipv4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
    const bool ipv4 = std::equal(ipv4_prefix.begin(), ipv4_prefix.end(), gid.begin());
    std::array<char, INET6_ADDRSTRLEN> text{};
    ::inet_ntop(ipv4 ? AF_INET : AF_INET6, &gid[ipv4 ? ipv4_prefix.size() : 0], text.data(),
                text.size());
    return text.data();
}

}  // namespace uroce::abi
