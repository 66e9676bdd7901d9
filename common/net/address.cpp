#include "common/net/address.hpp"

#include <arpa/inet.h>

#include <charconv>
#include <cstdio>

namespace uroce {

Gid netmask_of(unsigned prefix_bits) {
    Gid mask{};
    const unsigned whole_bytes = std::min(prefix_bits / 8, 16U);
    std::fill_n(mask.begin(), whole_bytes, 0xff);
    if (whole_bytes < 16) mask[whole_bytes] = static_cast<std::uint8_t>(0xff00 >> prefix_bits % 8);
    return mask;
}

bool on_subnet(const LinkAddress& own, const Gid& peer) {
    const Gid mask = netmask_of(own.prefix_bits);
    for (std::size_t i = 0; i < mask.size(); ++i) {
        if (((own.gid[i] ^ peer[i]) & mask[i]) != 0) return false;
    }
    return true;
}

SocketAddress socket_address_of(const Gid& address, std::uint16_t port) {
    SocketAddress result{};
    if (is_ipv4(address)) {
        result.ipv4 = {AF_INET, htons(port), ipv4_of(address)};
    } else {
        result.ipv6 = {AF_INET6, htons(port), 0, std::bit_cast<in6_addr>(address)};
    }
    return result;
}

std::optional<Gid> gid_of(const sockaddr* address) {
    if (address == nullptr) return std::nullopt;
    const auto* bytes = reinterpret_cast<const std::byte*>(address);
    const auto family = wire::load<sa_family_t>(bytes);
    if (family == AF_INET) return ipv4_gid(bytes + offsetof(sockaddr_in, sin_addr));
    if (family == AF_INET6) return wire::load<Gid>(bytes + offsetof(sockaddr_in6, sin6_addr));
    return std::nullopt;
}

MacAddress mac_derived_from(const Gid& address) {
    MacAddress mac{0x02, 0, address[12], address[13], address[14], address[15]};
    for (std::size_t i = 0; i < ipv4_offset_in_gid; ++i) {
        mac[1] = static_cast<std::uint8_t>(mac[1] * 31 + address[i]);
    }
    return mac;
}

std::optional<Gid> parse_address(const std::string& text) {
    if (in_addr ipv4{}; ::inet_pton(AF_INET, text.c_str(), &ipv4) == 1)
        return ipv4_gid(ipv4.s_addr);
    if (Gid gid{}; ::inet_pton(AF_INET6, text.c_str(), gid.data()) == 1) return gid;
    return std::nullopt;
}

std::optional<LinkAddress> parse_link_address(std::string_view text) {
    const std::size_t slash = text.find('/');
    const std::string host(text.substr(0, slash));
    const std::optional<Gid> gid = parse_address(host);
    // The prefix of ::ffff:a.b.c.d could be counted in either family.
    if (!gid || (is_ipv4(*gid) && host.find(':') != std::string::npos)) return std::nullopt;
    const unsigned offset = is_ipv4(*gid) ? ipv4_prefix_offset : 0;
    unsigned prefix = is_ipv4(*gid) ? 24 : 64;
    if (slash != std::string_view::npos) {
        const char* end = text.data() + text.size();
        const auto parsed = std::from_chars(text.data() + slash + 1, end, prefix);
        if (parsed.ec != std::errc{} || parsed.ptr != end || prefix > 128 - offset) {
            return std::nullopt;
        }
    }
    return LinkAddress{*gid, static_cast<std::uint8_t>(prefix + offset)};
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
