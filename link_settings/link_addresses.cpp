#include "link_settings/link_addresses.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include "common/net/address.hpp"
#include "link_settings/arguments.hpp"

namespace uroce {
namespace {

void add_unless_present(std::vector<LinkAddress>& addresses, const LinkAddress& address) {
    const auto is_it = [&](const LinkAddress& other) { return other.gid == address.gid; };
    if (std::none_of(addresses.begin(), addresses.end(), is_it)) addresses.push_back(address);
}

bool is_unicast(const Gid& gid) {
    return !is_multicast(gid) && !is_wildcard(gid);
}

LinkAddress check_address(const std::string& text) {
    const std::optional<LinkAddress> address = parse_link_address(text);
    if (!address) {
        refuse("--address " + text +
               " is not an address; write it like 198.18.0.1/24 or fd00:198:18::1/64");
    }
    if (!is_unicast(address->gid)) {
        refuse("--address " + text + " is not one host's address; give a unicast one");
    }
    return *address;
}

// Programs name their own machine in many ways, and a loopback link answers to all of them.
void add_host_addresses(std::vector<LinkAddress>& addresses) {
    add_unless_present(addresses, check_address("127.0.0.1/8"));
    add_unless_present(addresses, check_address("::1/128"));
    add_unless_present(addresses, check_address("127.0.1.1/8"));  // the host's name, on Debian
    ifaddrs* interfaces = nullptr;
    if (::getifaddrs(&interfaces) != 0) return;
    for (const ifaddrs* entry = interfaces; entry != nullptr; entry = entry->ifa_next) {
        if (const auto gid = gid_of(entry->ifa_addr)) add_unless_present(addresses, {*gid, 128});
    }
    ::freeifaddrs(interfaces);
}

}  // namespace

std::vector<LinkAddress> check_addresses(const std::vector<std::string>& texts, bool loopback) {
    if (texts.size() > abi::max_addresses) {
        refuse("a link can have at most " + std::to_string(abi::max_addresses) + " addresses");
    }
    std::vector<LinkAddress> addresses;
    for (const std::string& text : texts) add_unless_present(addresses, check_address(text));
    if (loopback) add_host_addresses(addresses);
    if (addresses.empty())
        refuse("a link on a cable or a device needs an address; add --address 198.18.0.1/24");
    if (addresses.size() > abi::max_addresses) addresses.resize(abi::max_addresses);
    std::stable_partition(addresses.begin(), addresses.end(),
                          [](const LinkAddress& address) { return is_ipv4(address.gid); });
    return addresses;
}

std::vector<Gid> check_gateways(const std::vector<std::string>& texts,
                                const std::vector<LinkAddress>& addresses) {
    std::vector<Gid> gateways;
    for (const std::string& text : texts) {
        const std::optional<LinkAddress> parsed = parse_link_address(text);
        if (!parsed || text.find('/') != std::string::npos || !is_unicast(parsed->gid)) {
            refuse("--gateway " + text + " is not a router's address; write it like 198.18.0.254");
        }
        const Gid& gateway = parsed->gid;
        const auto reaches_it = [&](const LinkAddress& own) {
            return is_ipv4(own.gid) == is_ipv4(gateway) &&
                   (on_subnet(own, gateway) || is_link_local(gateway));
        };
        if (std::ranges::none_of(addresses, reaches_it)) {
            refuse("--gateway " + text + " is on the subnet of no --address");
        }
        if (std::ranges::count(addresses, gateway, &LinkAddress::gid) != 0) {
            refuse("--gateway " + text + " is the link's own address; give the router's");
        }
        if (std::ranges::count(gateways, is_ipv4(gateway), is_ipv4) != 0) {
            refuse("a link has one --gateway for IPv4 and one for IPv6; leave out " + text);
        }
        gateways.push_back(gateway);
    }
    return gateways;
}

}  // namespace uroce
