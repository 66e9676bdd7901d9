// The C library's view of network interfaces, with one more for each link.
#include <ifaddrs.h>
#include <net/if.h>

#include <utility>

#include "common/net/address.hpp"
#include "verbs_provider/boundary.hpp"
#include "verbs_provider/kernel_view/next.hpp"
#include "verbs_provider/kernel_view/shown_links.hpp"

namespace uroce::provider {
namespace {

SocketAddress netmask_for(const LinkAddress& own) {
    const Gid mask = netmask_of(own.prefix_bits);
    return socket_address_of(is_ipv4(own.gid) ? ipv4_gid(ipv4_of(mask).s_addr) : mask);
}

// An entry for one address of a link. Its `ifa_data` points at itself, which marks it as ours.
struct Entry : ifaddrs {
    Entry(Device& device, const LinkAddress& own, unsigned flags)
        : ifaddrs{.ifa_name = device.name, .ifa_flags = flags, .ifa_data = this},
          address(socket_address_of(own.gid)),
          netmask(netmask_for(own)) {
        ifa_addr = &address.any;
        ifa_netmask = &netmask.any;
    }

    SocketAddress address;
    SocketAddress netmask;
};

// Sockets cannot use a link's interface, so it is up only for code that knows RDMA. Such code
// needs one even beside the kernel's, since libfabric passes over `lo`.
void append_links(ifaddrs** end, bool caller_uses_verbs) {
    while (*end != nullptr) end = &(*end)->ifa_next;
    for (const auto& [device, link] : shown_links()) {
        if (link.interface_index != 0 && !caller_uses_verbs) continue;
        for (const LinkAddress& own : link.gid_table()) {
            // A link-local address is of use only with the index of a real interface.
            if (own.gid == Gid{} || is_link_local(own.gid)) continue;
            const unsigned plain_flags = is_loopback(own.gid) ? IFF_LOOPBACK : 0;
            *end = new Entry(device, own, caller_uses_verbs ? IFF_UP | IFF_RUNNING : plain_flags);
            end = &(*end)->ifa_next;
        }
    }
}

template <typename Matches>
std::optional<Interface> made_up_interface(Matches matches) {
    std::optional<Interface> found;
    const int error = errno;
    for (const ShownLink& link : shown_links()) {
        if (Interface own = link.interface(); own.is_made_up && matches(link, own)) found = own;
    }
    errno = error;
    return found;
}

}  // namespace

UROCE_INTERPOSE(int, getifaddrs, ifaddrs** list) {
    if (UROCE_NEXT(getifaddrs)(list) != 0) return -1;
    const void* caller = __builtin_return_address(0);
    attempt([&] { append_links(list, links_to_verbs(caller)); });
    return 0;
}

// The kernel's entries come first, and are freed as one.
UROCE_INTERPOSE(void, freeifaddrs, ifaddrs* list) {
    ifaddrs** rest = &list;
    while (*rest != nullptr && (*rest)->ifa_data != *rest) rest = &(*rest)->ifa_next;
    for (ifaddrs* entry = std::exchange(*rest, nullptr); entry != nullptr;) {
        delete static_cast<Entry*>(std::exchange(entry, entry->ifa_next));
    }
    if (list != nullptr) UROCE_NEXT(freeifaddrs)(list);
}

UROCE_INTERPOSE(unsigned, if_nametoindex, const char* name) {
    if (const unsigned index = UROCE_NEXT(if_nametoindex)(name)) return index;
    const auto found = made_up_interface([name](const ShownLink& link, const Interface& own) {
        return own.name == name || std::string_view(link.device.name) == name;
    });
    return found ? found->index : 0;
}

UROCE_INTERPOSE(char*, if_indextoname, unsigned index, char* name) {
    if (!is_beyond_kernels(index)) return UROCE_NEXT(if_indextoname)(index, name);
    const auto found = made_up_interface(
        [index](const ShownLink&, const Interface& own) { return own.index == index; });
    if (!found) return UROCE_NEXT(if_indextoname)(index, name);
    name[found->name.copy(name, IF_NAMESIZE - 1)] = '\0';
    return name;
}

}  // namespace uroce::provider
