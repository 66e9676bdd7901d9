// A program's rdma_cm_id. Until it is bound it exists only here. Bound to an address, it has a
// twin in the link that owns the address, and bound to a wildcard, one in every link.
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
        require(!twins.empty(), removed ? ENODEV : EINVAL);
        typename Request::Reply reply{};
        for (const Twin& twin : twins) {
            request.id = twin.handle;
            reply = twin.source->session->control.call(request).reply;
        }
        return reply;
    }

    bool is_bound() const { return !twins.empty() || removed; }
    void bind(const Sessions& sessions, const abi::CmAddress& address);
    // Binds to the link that reaches `destination`, unless an address has decided that already.
    void resolve_address(Sessions& sessions, const abi::CmAddress& source,
                         abi::CmAddress destination, std::uint32_t timeout_ms);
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
    bool wildcard = false;
    bool removed = false;  // all its links have stopped
    std::uint32_t events_reported = 0;
    std::set<std::uint32_t> join_numbers;

private:
    std::uint16_t bind_on(const std::shared_ptr<Session>& session, const abi::CmAddress& address);
    void bind_everywhere(const Sessions& sessions, const abi::CmAddress& address);
};

}  // namespace uroce::provider::cm
