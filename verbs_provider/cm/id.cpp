#include "verbs_provider/cm/id.hpp"

#include <algorithm>

#include "common/net/address.hpp"

namespace uroce::provider::cm {
namespace {

// How often a port that the first link picked may turn out to be taken on another.
constexpr int max_port_attempts = 64;

}  // namespace

void Id::bind(const Links& links, const abi::CmAddress& address) {
    require(!is_bound());
    if (address.is_wildcard()) return bind_everywhere(links, address);
    const auto owner =
        std::ranges::find_if(links, [&](const auto& link) { return link->owns(address.ip); });
    if (owner != links.end()) {
        bind_on(*owner, address);
        return;
    }
    // To the kernel a loopback address is a wildcard, and libfabric starts by binding to one.
    require(is_loopback(address.ip), EADDRNOTAVAIL);
    bind_everywhere(links, {is_ipv4(address.ip) ? any_ipv4 : Gid{}, address.port});
}

std::uint16_t Id::bind_on(const std::shared_ptr<Link>& link, const abi::CmAddress& address) {
    Source& source = channel->source_on(link);
    const abi::CmBound bound =
        link->control.call(abi::CmBind{source.handle, port_space, qp_type, options, address}).reply;
    adopt(source, bound.id);
    return bound.port;
}

void Id::bind_everywhere(const Links& links, const abi::CmAddress& address) {
    require(!links.empty(), ENODEV);
    for (int attempts = 1;; ++attempts) {
        const int error = attempt([&] {
            abi::CmAddress chosen = address;
            for (const auto& link : links) {
                if (link->answers || !links.front()->answers) chosen.port = bind_on(link, chosen);
            }
        });
        if (error == 0) break;
        unbind();
        require(error == EADDRINUSE && address.port == 0 && attempts < max_port_attempts, error);
    }
    wildcard = true;
}

void Id::resolve_address(Links& links, const abi::CmAddress& source, abi::CmAddress destination,
                         std::uint32_t timeout_ms) {
    require(!removed, ENODEV);
    if (!is_bound()) {
        refresh(links);
        if (source.is_wildcard()) {
            const Way way = choose_way(links, destination.ip);
            bind_on(way.link, {way.source, source.port});
        } else {
            bind(links, source);
        }
    }
    Links candidates;
    for (const Twin& twin : twins) candidates.push_back(twin.source->link);
    const Way way = choose_way(candidates, destination.ip);
    destination.ip = way.destination;

    // The link may yet refuse, as it does a listener, which must then stay as it was.
    const Twin& chosen = *std::ranges::find_if(
        twins, [&](const Twin& twin) { return twin.source->link == way.link; });
    way.link->control.call(
        abi::CmResolveAddress{chosen.handle, way.source, destination, timeout_ms});
    unbind(way.link.get());
    wildcard = false;
}

void Id::migrate(const std::shared_ptr<Channel>& new_channel) {
    // All that can run out comes first, so that the id never straddles two channels.
    for (const Twin& twin : twins) new_channel->source_on(twin.source->link);
    for (const Twin& twin : std::exchange(twins, {})) {
        Source& old_source = *twin.source;
        Source& new_source = new_channel->source_on(old_source.link);
        old_source.link->control.try_call(abi::CmMigrate{twin.handle, new_source.handle});
        old_source.ids.erase(twin.handle);
        adopt(new_source, twin.handle);
    }
    channel->id_numbers.erase(number);
    channel = new_channel;
    channel->id_numbers.insert(number);
}

void Id::adopt(Source& source, abi::Handle handle) {
    twins.push_back({&source, handle});
    source.ids[handle] = this;
}

void Id::unbind(const Link* kept) {
    std::erase_if(twins, [&](const Twin& twin) {
        Source& source = *twin.source;
        if (source.link.get() == kept) return false;
        // It fails only if the link has stopped, and then there is nothing left to destroy.
        source.link->control.try_call(abi::CmDestroy{twin.handle});
        source.ids.erase(twin.handle);
        channel->drop_if_spent(source);
        return true;
    });
}

void Id::lose(Source& source) {
    const auto twin = std::ranges::find(twins, &source, &Twin::source);
    source.ids.erase(twin->handle);
    twins.erase(twin);
    removed = twins.empty();
}

}  // namespace uroce::provider::cm
