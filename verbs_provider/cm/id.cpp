#include "verbs_provider/cm/id.hpp"

#include <algorithm>

#include "common/net/address.hpp"
#include "host_abi/link_news.hpp"
#include "verbs_provider/link/running_links.hpp"

namespace uroce::provider::cm {
namespace {

// How often a port that the first link picked may turn out to be taken on another.
constexpr int max_port_attempts = 64;

Sessions owners_of(const Sessions& sessions, const ScopedAddress& address) {
    Sessions owners = within_scope(sessions, address);
    std::erase_if(owners, [&](const auto& session) { return !session->owns(address.ip); });
    return owners;
}

// Two iWARP links on one interface have the same TCP ports, so a wildcard takes only the first.
bool has_ports_of(const Session& session, const std::vector<Twin>& twins) {
    return std::ranges::any_of(twins, [&](const Twin& twin) {
        const Session& taken = *twin.source->session;
        return &taken == &session || (taken.info.is_iwarp() && session.info.is_iwarp() &&
                                      taken.info.interface_index == session.info.interface_index);
    });
}

}  // namespace

void Id::bind(const Sessions& sessions, const ScopedAddress& address) {
    require(!is_bound());
    if (address.is_wildcard()) return bind_everywhere(sessions, address);
    if (const Sessions owners = owners_of(sessions, address); !owners.empty()) {
        bind_on(owners.front(), address);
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
        abi::CmAddress chosen = address;
        const int error = attempt([&] {
            for (const auto& session : sessions) {
                if (has_ports_of(*session, twins)) continue;
                if (session->is_responsive || !sessions.front()->is_responsive)
                    chosen.port = bind_on(session, chosen);
            }
        });
        if (error == 0) {
            wildcard = chosen;
            return;
        }
        unbind();
        require(error == EADDRINUSE && address.port == 0 && attempts < max_port_attempts, error);
    }
}

void Id::resolve_address(Sessions& sessions, const ScopedAddress& source, ScopedAddress destination,
                         std::uint32_t timeout_ms) {
    require(!removed, ENODEV);
    Sessions candidates;
    if (is_bound()) {
        for (const Twin& twin : twins) candidates.push_back(twin.source->session);
    } else {
        refresh(sessions);
        // Several links may have the source. If none has, binding says what that means.
        candidates = source.is_wildcard() ? sessions : owners_of(sessions, source);
        if (candidates.empty() && !source.is_wildcard()) {
            bind(sessions, source);
            return resolve_address(sessions, source, destination, timeout_ms);
        }
    }
    const Way way = choose_way(within_scope(candidates, destination), destination.ip);
    if (!is_bound())
        bind_on(way.session, {source.is_wildcard() ? way.source : source.ip, source.port});
    destination.ip = way.destination;

    // The other twins go only after the link agrees. It refuses a listener, which must stay bound.
    const Twin& chosen = *std::ranges::find_if(
        twins, [&](const Twin& twin) { return twin.source->session == way.session; });
    way.session->control.call(
        abi::CmResolveAddress{chosen.handle, way.source, destination, timeout_ms});
    unbind(way.session.get());
    wildcard.reset();
}

void Id::listen(Sessions& sessions, std::uint32_t wanted_backlog) {
    call(abi::CmListen{.backlog = wanted_backlog});
    backlog = wanted_backlog;
    if (wildcard && !link_news) spread(sessions);
}

// The news is renewed before the links are listed, so that none can start unnoticed.
void Id::spread(Sessions& sessions) {
    set_link_news(abi::await_links(runtime_dir(), port_space, wildcard->port));
    int error = attempt([&] { refresh(sessions); });
    for (const auto& session : sessions) {
        if (!session->is_responsive || has_ports_of(*session, twins)) continue;
        // Another program may have been quicker to take the port.
        const int refusal = attempt([&] {
            bind_on(session, *wildcard);
            session->control.call(abi::CmListen{twins.back().handle, backlog});
        });
        if (refusal != 0) error = refusal;
    }
    if (error != 0) {
        report("cannot listen on port " + std::to_string(wildcard->port) +
               " of a new link: " + std::strerror(error));
    }
    // One that has lost its way to the folder, as by chroot, would wait in vain too.
    removed = twins.empty() && (error != 0 || !link_news);
    if (removed) set_link_news({});
}

void Id::set_link_news(UniqueFd news) {
    if (link_news) channel->stop_watching_news(link_news);
    link_news = std::move(news);
    if (link_news) channel->watch_news(link_news, number);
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
    if (link_news) channel->stop_watching_news(link_news);
    channel->id_numbers.erase(number);
    channel = new_channel;
    if (link_news) channel->watch_news(link_news, number);
    channel->id_numbers.insert(number);
}

void Id::adopt(EventSource& source, abi::Handle handle) {
    twins.push_back({&source, handle});
    source.ids[handle] = this;
}

void Id::unbind(const Session* kept) {
    set_link_news({});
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
    removed = twins.empty() && !link_news;
}

}  // namespace uroce::provider::cm
