#include "verbs_provider/cm/links.hpp"

#include <algorithm>
#include <optional>

#include "common/net/address.hpp"
#include "verbs_provider/discovery/running_links.hpp"

namespace uroce::provider::cm {
namespace {

std::span<const LinkAddress> addresses_of(const Link& link) {
    return std::span(link.info.addresses).first(link.info.address_count);
}

// The first address of the destination's family, on any link, that is `suitable`.
template <typename Predicate>
std::optional<Way> first_way(const Links& links, const Gid& destination, Predicate suitable) {
    for (const auto& link : links) {
        for (const LinkAddress& own : addresses_of(*link)) {
            if (own.gid == Gid{}) continue;
            if (is_ipv4(own.gid) == is_ipv4(destination) && suitable(*link, own)) {
                return Way{link, own.gid, destination};
            }
        }
    }
    return std::nullopt;
}

// A link drops a program that leaves its answers unread, and may go on running.
bool has_ended(const Link& link) {
    pollfd watched{link.control.socket(), POLLRDHUP, 0};
    return ::poll(&watched, 1, 0) > 0;
}

}  // namespace

Link::Link(const Device& link_device)
    : device(link_device), control(link_device, Purpose::connection_manager) {
    const UniqueFd self = open_pidfd(::getpid());
    require(static_cast<bool>(self), errno);
    control.call(abi::OpenCm{}, std::array{self.get()});
}

bool Link::owns(const Gid& address) const {
    return std::ranges::count(addresses_of(*this), address, &LinkAddress::gid) != 0;
}

void refresh(Links& links) {
    Links current;
    for (const RunningLink& running : running_links()) {
        const auto known = std::ranges::find_if(
            links, [&](const auto& link) { return &link->device == running.device; });
        if (known != links.end() && !has_ended(**known)) {
            current.push_back(*known);
        } else if (running.info) {
            current.push_back(std::make_shared<Link>(*running.device));
        } else {
            continue;
        }
        current.back()->answers = running.info.has_value();
        if (running.info) current.back()->info = *running.info;
    }
    std::ranges::stable_partition(current, [](const auto& link) { return link->answers; });
    links = std::move(current);
}

Way choose_way(const Links& links, const Gid& destination) {
    using Address = LinkAddress;
    const auto any = [](const Link&, const Address&) { return true; };
    auto way = first_way(links, destination, [&](const Link& link, const Address& own) {
        if (link.owns(destination)) return own.gid == destination;
        return !link.info.loopback && on_subnet(own, destination);
    });
    if (way) return *way;

    const bool this_machine = is_loopback(destination) || is_wildcard(destination);
    if (!is_multicast(destination)) {
        way = first_way(links, destination, [&](const Link& link, const Address& own) {
            if (this_machine) return is_loopback(own.gid);
            // No router passes on a link-local source.
            return !link.info.loopback && !is_link_local(own.gid);
        });
    }
    if (!way) way = first_way(links, destination, any);
    if (!way) fail(ENETUNREACH);
    if (this_machine) way->destination = way->source;
    return *way;
}

}  // namespace uroce::provider::cm
