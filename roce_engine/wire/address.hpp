// IP addresses, held as GIDs, and Ethernet addresses.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "host_abi/control.hpp"
#include "roce_engine/wire/bytes.hpp"

namespace uroce {

using abi::Gid;
using abi::MacAddress;

inline constexpr MacAddress broadcast_mac{0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
inline constexpr std::size_t ipv4_offset_in_gid = 12;

inline bool same(const Gid& a, const Gid& b) {
    using Halves = std::array<std::uint64_t, 2>;
    const auto x = std::bit_cast<Halves>(a), y = std::bit_cast<Halves>(b);
    return ((x[0] ^ y[0]) | (x[1] ^ y[1])) == 0;
}

inline Gid ipv4_gid(const std::byte* address) {
    Gid gid{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
    std::memcpy(&gid[ipv4_offset_in_gid], address, 4);
    return gid;
}

inline bool is_ipv4(const Gid& gid) {
    constexpr Gid mapped{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
    return std::memcmp(&gid, &mapped, ipv4_offset_in_gid) == 0;
}

inline bool is_multicast(const Gid& gid) {
    return is_ipv4(gid) ? (gid[ipv4_offset_in_gid] >> 4) == 0xe : gid[0] == 0xff;
}

inline bool is_link_local(const Gid& gid) {
    return gid[0] == 0xfe && (gid[1] & 0xc0) == 0x80;
}

bool on_subnet(const abi::LinkAddress& own, const Gid& peer);

inline MacAddress multicast_mac(const Gid& group) {
    if (!is_ipv4(group)) return {0x33, 0x33, group[12], group[13], group[14], group[15]};
    return {0x01, 0x00, 0x5e, static_cast<std::uint8_t>(group[13] & 0x7f), group[14], group[15]};
}

// A locally administered address, the same on every start, and distinct for distinct IPv4 hosts.
MacAddress mac_derived_from(const Gid& address);

// "198.18.0.1/24" or "fd00:198:18::1/64". Without a prefix, those two lengths are meant.
std::optional<abi::LinkAddress> parse_link_address(std::string_view text);

std::string to_string(const Gid& address);
std::string to_string(const abi::LinkAddress& address);
std::string to_string(const MacAddress& mac);

}  // namespace uroce
