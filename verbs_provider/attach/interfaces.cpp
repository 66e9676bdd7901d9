// libfabric finds a device's addresses among the kernel's interfaces, where a link may have none,
// and passes over `lo`. So it is shown one more interface for each link, under the link's name.
#include <ifaddrs.h>
#include <net/if.h>

#include "common/net/address.hpp"
#include "verbs_provider/attach/imports.hpp"
#include "verbs_provider/boundary.hpp"
#include "verbs_provider/link/running_links.hpp"

namespace uroce::provider {
namespace {

SocketAddress netmask_for(const LinkAddress& own) {
    const Gid mask = netmask_of(own.prefix_bits);
    return socket_address_of(is_ipv4(own.gid) ? ipv4_gid(ipv4_of(mask).s_addr) : mask);
}

// An entry for one address of a link. Its `ifa_data` points at itself, which marks it as ours.
struct Entry : ifaddrs {
    Entry(Device& device, const LinkAddress& own)
        : ifaddrs{.ifa_name = device.name, .ifa_flags = IFF_UP | IFF_RUNNING, .ifa_data = this},
          address(socket_address_of(own.gid)),
          netmask(netmask_for(own)) {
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
        for (const LinkAddress& own : link->gid_table()) {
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
    // freeifaddrs goes first, so that no thread gives the C library a list of ours to free.
    redirect_imports(std::array{Redirection{library, "freeifaddrs", free_interfaces}});
    redirect_imports(std::array{Redirection{library, "getifaddrs", list_interfaces}});
}

}  // namespace uroce::provider
