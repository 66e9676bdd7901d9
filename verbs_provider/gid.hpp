// IP addresses, held as GIDs.
#pragma once

#include <netinet/in.h>

#include <cstring>

#include "host_abi/verbs.hpp"

namespace uroce::provider {

inline constexpr std::size_t ipv4_offset = 12;
inline constexpr abi::Gid ipv4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

inline abi::Gid gid_of(in_addr_t address) {
    abi::Gid gid = ipv4_prefix;
    std::memcpy(&gid[ipv4_offset], &address, sizeof address);
    return gid;
}

inline bool is_ipv4(const abi::Gid& gid) {
    return std::memcmp(gid.data(), ipv4_prefix.data(), ipv4_offset) == 0;
}

inline bool is_loopback(const abi::Gid& address) {
    constexpr abi::Gid ipv6_loopback{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
    return is_ipv4(address) ? address[ipv4_offset] == IN_LOOPBACKNET : address == ipv6_loopback;
}

inline bool is_link_local(const abi::Gid& gid) {
    return gid[0] == 0xfe && (gid[1] & 0xc0) == 0x80;
}

inline bool is_multicast(const abi::Gid& gid) {
    return is_ipv4(gid) ? gid[ipv4_offset] >> 4 == 0xe : gid[0] == 0xff;
}

}  // namespace uroce::provider
