// A program's rdma_cm_id. Until it is bound it exists only here. Bound to an address, it has a
// twin in the link that owns the address, and bound to a wildcard, one in every link. A listener on
// a wildcard outlives its links, and spreads to those that start later.
#pragma once

#include "verbs_provider/cm/channel.hpp"

namespace uroce::provider::cm {

struct Twin {
    EventSource* source;
    abi::Handle handle;
};

struct Id {
    // Sends the request to every twin, and returns the last one's reply.
    template <typename Request>
    typename Request::Reply call(Request request) const {
        require(!twins.empty(), is_bound() ? ENODEV : EINVAL);
        typename Request::Reply reply{};
        for (const Twin& twin : twins) {
            request.id = twin.handle;
            reply = twin.source->session->control.call(request).reply;
        }
        return reply;
    }

    bool is_bound() const { return !twins.empty() || removed || link_news; }
    void bind(const Sessions& sessions, const ScopedAddress& address);
    // Binds to the link that reaches `destination`, unless an address has decided that already.
    void resolve_address(Sessions& sessions, const ScopedAddress& source, ScopedAddress destination,
                         std::uint32_t timeout_ms);
    void listen(Sessions& sessions, std::uint32_t wanted_backlog);
    // For a listener on a wildcard, when a link has started or stopped. It may leave it `removed`.
    void spread(Sessions& sessions);
    void migrate(const std::shared_ptr<Channel>& new_channel);

    void adopt(EventSource& source, abi::Handle handle);
    // Destroys the twins, except the one in the session `kept`.
    void unbind(const Session* kept = nullptr);
    // Forgets the twin in a link that has stopped.
    void lose(EventSource& source);

    std::uint32_t number;
    std::uint64_t user;  // librdmacm's name for it; 0 for a request that is not yet accepted
    std::shared_ptr<Channel> channel;
    abi::CmPortSpace port_space;
    abi::QpType qp_type;
    abi::CmOptions options{};
    std::vector<Twin> twins;
    std::optional<abi::CmAddress> wildcard;  // that it is bound to
    std::uint32_t backlog = 0;
    UniqueFd link_news;    // while it listens on a wildcard, and can hear of new links
    bool removed = false;  // all its links have stopped
    std::uint32_t events_reported = 0;
    std::set<std::uint32_t> join_numbers;

private:
    void set_link_news(UniqueFd news);
    std::uint16_t bind_on(const std::shared_ptr<Session>& session, const abi::CmAddress& address);
    void bind_everywhere(const Sessions& sessions, const abi::CmAddress& address);
};

}  // namespace uroce::provider::cm
