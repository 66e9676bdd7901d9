#include "verbs_provider/discovery/interfaces.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <span>

#include "common/net/address.hpp"
#include "verbs_provider/boundary.hpp"
#include "verbs_provider/discovery/running_links.hpp"
#include "verbs_provider/imports.hpp"

namespace uroce::provider {
namespace {

union SocketAddress {
    sockaddr any;
    sockaddr_in ipv4;
    sockaddr_in6 ipv6;
};

SocketAddress socket_address(const Gid& bytes, bool ipv4) {
    SocketAddress address{.ipv6 = {}};
    if (ipv4) {
        address.ipv4 = {.sin_family = AF_INET};
        std::memcpy(&address.ipv4.sin_addr, &bytes[ipv4_offset_in_gid], sizeof(in_addr));
    } else {
        address.ipv6 = {.sin6_family = AF_INET6, .sin6_addr = std::bit_cast<in6_addr>(bytes)};
    }
    return address;
}

Gid netmask_of(unsigned prefix_bits) {
    Gid mask{};
    for (unsigned bit = 0; bit < std::min(prefix_bits, 128U); ++bit) {
        mask[bit / 8] |= 0x80U >> bit % 8;
    }
    return mask;
}

// One address of a link. The C library never points `ifa_data` at the entry itself.
struct Entry : ifaddrs {
    Entry(Device& device, const LinkAddress& own)
        : ifaddrs{.ifa_name = device.name, .ifa_flags = IFF_UP | IFF_RUNNING, .ifa_data = this},
          address(socket_address(own.gid, is_ipv4(own.gid))),
          netmask(socket_address(netmask_of(own.prefix_bits), is_ipv4(own.gid))) {
        ifa_addr = &address.any;
        ifa_netmask = &netmask.any;
    }

    SocketAddress address;
    SocketAddress netmask;
};

// The kernel's entries come first, and are freed as one.
void free_interfaces(ifaddrs* list) {
    ifaddrs** rest = &list;
    while (*rest != nullptr && (*rest)->ifa_data != *rest) rest = &(*rest)->ifa_next;
    for (ifaddrs* entry = std::exchange(*rest, nullptr); entry != nullptr;) {
        delete static_cast<Entry*>(std::exchange(entry, entry->ifa_next));
    }
    if (list != nullptr) ::freeifaddrs(list);
}

void append_links(ifaddrs** end) {
    while (*end != nullptr) end = &(*end)->ifa_next;
    for (const auto& [device, link] : running_links()) {
        if (!link) continue;
        for (const LinkAddress& own : std::span(link->addresses).first(link->address_count)) {
            // A link-local address is of use only with the index of a real interface.
            if (own.gid == Gid{} || is_link_local(own.gid)) continue;
            *end = new Entry(*device, own);
            end = &(*end)->ifa_next;
        }
    }
}

int list_interfaces(ifaddrs** list) {
    if (::getifaddrs(list) != 0) return -1;
    // A failure to list the links must not cost the caller the kernel's interfaces.
    attempt([&] { append_links(list); });
    return 0;
}

}  // namespace

void redirect_interface_list() {
    constexpr const char* library = "libfabric*.so*";
    // In this order, so that no thread gives the C library a list of ours to free.
    redirect_imports(std::array{Redirection{library, "freeifaddrs", free_interfaces}});
    redirect_imports(std::array{Redirection{library, "getifaddrs", list_interfaces}});
}

}  // namespace uroce::provider
