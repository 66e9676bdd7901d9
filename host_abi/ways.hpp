// How well a link is placed to reach a destination, by which a program chooses among its links.
#pragma once

#include "host_abi/control.hpp"

namespace uroce::abi {

// From worst to best.
enum class Reach : std::uint8_t {
    none,             // it has no address of that family
    only_nearby,      // it is a loopback link, or has only a link-local address
    unknown,          // it knows no route, but may try
    routed,           // it has a gateway
    on_spare_subnet,  // it is on the subnet, but the kernel prefers another interface
    preferred,        // the kernel's routing tables choose its interface
    on_subnet,
    own_address,
};

struct Way {
    Reach reach;
    Gid source;
};

struct FindWay {
    static constexpr Operation operation = Operation::find_way;
    using Reply = Way;
    Gid destination;
};

// As much as can be told without the link's routes.
inline Way way_by_addresses(std::span<const LinkAddress> addresses, bool loopback,
                            const Gid& destination) {
    const auto reach_from = [&](const LinkAddress& own) {
        if (own.gid == Gid{} || is_ipv4(own.gid) != is_ipv4(destination)) return Reach::none;
        if (own.gid == destination) return Reach::own_address;
        if (!loopback && on_subnet(own, destination)) return Reach::on_subnet;
        const bool stays_nearby = loopback || is_link_local(own.gid);
        return stays_nearby && !is_multicast(destination) ? Reach::only_nearby : Reach::unknown;
    };
    Way best{};
    for (const LinkAddress& own : addresses) {
        if (const Reach reach = reach_from(own); reach > best.reach) best = {reach, own.gid};
    }
    return best;
}

}  // namespace uroce::abi
