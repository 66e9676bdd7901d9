// How a link's addresses and gateways are checked and stored.
#include <ifaddrs.h>

#include "common/net/address.hpp"
#include "host_abi/limits.hpp"
#include "link_settings/settings.hpp"
#include "link_settings/table.hpp"

namespace uroce {
namespace {

void add_unless_present(std::vector<LinkAddress>& addresses, const LinkAddress& address) {
    const auto is_it = [&](const LinkAddress& other) { return other.gid == address.gid; };
    if (std::none_of(addresses.begin(), addresses.end(), is_it)) addresses.push_back(address);
}

bool is_unicast(const Gid& gid) {
    return !is_multicast(gid) && !is_wildcard(gid);
}

// Programs name their own machine in many ways, and a loopback link answers to all of them.
void add_host_addresses(std::vector<LinkAddress>& addresses) {
    // On Debian, the host's name stands for the last of these.
    for (const char* text : {"127.0.0.1/8", "::1/128", "127.0.1.1/8"}) {
        if (const auto address = parse_link_address(text)) add_unless_present(addresses, *address);
    }
    ifaddrs* interfaces = nullptr;
    if (::getifaddrs(&interfaces) != 0) return;
    for (const ifaddrs* entry = interfaces; entry != nullptr; entry = entry->ifa_next) {
        if (const auto gid = gid_of(entry->ifa_addr)) add_unless_present(addresses, {*gid, 128});
    }
    ::freeifaddrs(interfaces);
}

}  // namespace

void store_address(const GivenValue& value, LinkSettings& link) {
    const std::optional<LinkAddress> address = parse_link_address(value.text);
    if (!address)
        value.refuse("is not an address; write it like 198.18.0.1/24 or fd00:198:18::1/64");
    if (!is_unicast(address->gid)) value.refuse("is not one host's address; give a unicast one");
    add_unless_present(link.addresses, *address);
    if (link.addresses.size() > abi::max_addresses)
        value.blame("a link can have at most " + std::to_string(abi::max_addresses) + " addresses");
}

void finish_addresses(LinkSettings& link) {
    std::vector<LinkAddress>& addresses = link.addresses;
    if (link.port.kind == PortKind::loopback) add_host_addresses(addresses);
    if (addresses.empty() && link.port.kind != PortKind::netdev) {
        throw SettingError(
            Error(EINVAL,
                  "a link on a cable or a device needs an address; add --address 198.18.0.1/24"),
            name_of(link.port.kind));
    }
    if (addresses.size() > abi::max_addresses) addresses.resize(abi::max_addresses);
    std::ranges::stable_partition(addresses, is_ipv4, &LinkAddress::gid);
}

void store_gateway(const GivenValue& value, LinkSettings& link) {
    const std::optional<LinkAddress> parsed = parse_link_address(value.text);
    if (!parsed || value.text.find('/') != std::string::npos || !is_unicast(parsed->gid))
        value.refuse("is not a router's address; write it like 198.18.0.254");
    const Gid& gateway = parsed->gid;
    const auto reaches_it = [&](const LinkAddress& own) {
        return is_ipv4(own.gid) == is_ipv4(gateway) &&
               (on_subnet(own, gateway) || is_link_local(gateway));
    };
    if (std::ranges::none_of(link.addresses, reaches_it))
        value.refuse("is on the subnet of no --address");
    if (std::ranges::count(link.addresses, gateway, &LinkAddress::gid) != 0)
        value.refuse("is the link's own address; give the router's");
    if (std::ranges::count(link.gateways, is_ipv4(gateway), is_ipv4) != 0)
        value.blame("a link has one --gateway for IPv4 and one for IPv6; leave out " + value.text);
    link.gateways.push_back(gateway);
}

}  // namespace uroce
