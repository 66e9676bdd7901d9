#include "common/net/address.hpp"

#include <arpa/inet.h>

#include <charconv>
#include <cstdio>

namespace uroce {
namespace {

constexpr unsigned ipv4_prefix_offset = 96;

}  // namespace

bool on_subnet(const LinkAddress& own, const Gid& peer) {
    const unsigned whole_bytes = own.prefix_bits / 8;
    const unsigned more_bits = own.prefix_bits % 8;
    return std::equal(peer.begin(), peer.begin() + whole_bytes, own.gid.begin()) &&
           (more_bits == 0 || (peer[whole_bytes] ^ own.gid[whole_bytes]) >> (8 - more_bits) == 0);
}

MacAddress mac_derived_from(const Gid& address) {
    MacAddress mac{0x02, 0, address[12], address[13], address[14], address[15]};
    for (std::size_t i = 0; i < ipv4_offset_in_gid; ++i) {
        mac[1] = static_cast<std::uint8_t>(mac[1] * 31 + address[i]);
    }
    return mac;
}

std::optional<LinkAddress> parse_link_address(std::string_view text) {
    const std::size_t slash = text.find('/');
    const std::string host(text.substr(0, slash));
    LinkAddress result{};
    std::array<std::byte, 4> ipv4{};
    unsigned offset = 0;
    unsigned prefix = 64;
    if (inet_pton(AF_INET, host.c_str(), ipv4.data()) == 1) {
        result.gid = ipv4_gid(ipv4.data());
        offset = ipv4_prefix_offset;
        prefix = 24;
    } else if (inet_pton(AF_INET6, host.c_str(), result.gid.data()) != 1 || is_ipv4(result.gid)) {
        return std::nullopt;
    }
    if (slash != std::string_view::npos) {
        const char* end = text.data() + text.size();
        const auto parsed = std::from_chars(text.data() + slash + 1, end, prefix);
        if (parsed.ec != std::errc{} || parsed.ptr != end || prefix > 128 - offset) {
            return std::nullopt;
        }
    }
    result.prefix_bits = static_cast<std::uint8_t>(prefix + offset);
    return result;
}

std::string to_string(const Gid& address) {
    const bool ipv4 = is_ipv4(address);
    std::array<char, INET6_ADDRSTRLEN> text{};
    ::inet_ntop(ipv4 ? AF_INET : AF_INET6, &address[ipv4 ? ipv4_offset_in_gid : 0], text.data(),
                text.size());
    return text.data();
}

std::string to_string(const LinkAddress& address) {
    const unsigned offset = is_ipv4(address.gid) ? ipv4_prefix_offset : 0;
    return to_string(address.gid) + '/' + std::to_string(address.prefix_bits - offset);
}

std::string to_string(const MacAddress& mac) {
    std::array<char, 18> text{};
    std::snprintf(text.data(), text.size(), "%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2],
                  mac[3], mac[4], mac[5]);
    return text.data();
}

}  // namespace uroce
