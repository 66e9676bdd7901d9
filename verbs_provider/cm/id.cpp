#include "verbs_provider/cm/id.hpp"

#include <algorithm>

#include "common/net/address.hpp"

namespace uroce::provider::cm {
namespace {

// How often a port that the first link picked may turn out to be taken on another.
constexpr int max_port_attempts = 64;

}  // namespace

void Id::bind(const Sessions& sessions, const abi::CmAddress& address) {
    require(!is_bound());
    if (address.is_wildcard()) return bind_everywhere(sessions, address);
    const auto owner = std::ranges::find_if(
        sessions, [&](const auto& session) { return session->owns(address.ip); });
    if (owner != sessions.end()) {
        bind_on(*owner, address);
        return;
    }
    // To the kernel a loopback address is a wildcard, and libfabric starts by binding to one.
    require(is_loopback(address.ip), EADDRNOTAVAIL);
    bind_everywhere(sessions, {is_ipv4(address.ip) ? any_ipv4 : Gid{}, address.port});
}

std::uint16_t Id::bind_on(const std::shared_ptr<Session>& session, const abi::CmAddress& address) {
    EventSource& source = channel->source_on(session);
    const abi::CmBound bound =
        session->control.call(abi::CmBind{source.handle, port_space, qp_type, options, address})
            .reply;
    adopt(source, bound.id);
    return bound.port;
}

void Id::bind_everywhere(const Sessions& sessions, const abi::CmAddress& address) {
    require(!sessions.empty(), ENODEV);
    for (int attempts = 1;; ++attempts) {
        const int error = attempt([&] {
            abi::CmAddress chosen = address;
            for (const auto& session : sessions) {
                if (session->is_responsive || !sessions.front()->is_responsive)
                    chosen.port = bind_on(session, chosen);
            }
        });
        if (error == 0) break;
        unbind();
        require(error == EADDRINUSE && address.port == 0 && attempts < max_port_attempts, error);
    }
    wildcard = true;
}

void Id::resolve_address(Sessions& sessions, const abi::CmAddress& source,
                         abi::CmAddress destination, std::uint32_t timeout_ms) {
    require(!removed, ENODEV);
    if (!is_bound()) {
        refresh(sessions);
        if (source.is_wildcard()) {
            const Way way = choose_way(sessions, destination.ip);
            bind_on(way.session, {way.source, source.port});
        } else {
            bind(sessions, source);
        }
    }
    Sessions candidates;
    for (const Twin& twin : twins) candidates.push_back(twin.source->session);
    const Way way = choose_way(candidates, destination.ip);
    destination.ip = way.destination;

    // The other twins go only after the link agrees. It refuses a listener, which must stay bound.
    const Twin& chosen = *std::ranges::find_if(
        twins, [&](const Twin& twin) { return twin.source->session == way.session; });
    way.session->control.call(
        abi::CmResolveAddress{chosen.handle, way.source, destination, timeout_ms});
    unbind(way.session.get());
    wildcard = false;
}

void Id::migrate(const std::shared_ptr<Channel>& new_channel) {
    // Everything that can fail comes first, so that the id never straddles two channels.
    for (const Twin& twin : twins) new_channel->source_on(twin.source->session);
    for (const Twin& twin : std::exchange(twins, {})) {
        EventSource& old_source = *twin.source;
        EventSource& new_source = new_channel->source_on(old_source.session);
        old_source.session->control.try_call(abi::CmMigrate{twin.handle, new_source.handle});
        old_source.ids.erase(twin.handle);
        adopt(new_source, twin.handle);
    }
    channel->id_numbers.erase(number);
    channel = new_channel;
    channel->id_numbers.insert(number);
}

void Id::adopt(EventSource& source, abi::Handle handle) {
    twins.push_back({&source, handle});
    source.ids[handle] = this;
}

void Id::unbind(const Session* kept) {
    std::erase_if(twins, [&](const Twin& twin) {
        EventSource& source = *twin.source;
        if (source.session.get() == kept) return false;
        // It fails only if the link has stopped, and then there is nothing left to destroy.
        source.session->control.try_call(abi::CmDestroy{twin.handle});
        source.ids.erase(twin.handle);
        channel->drop_if_spent(source);
        return true;
    });
}

void Id::lose(EventSource& source) {
    const auto twin = std::ranges::find(twins, &source, &Twin::source);
    source.ids.erase(twin->handle);
    twins.erase(twin);
    removed = twins.empty();
}

}  // namespace uroce::provider::cm
