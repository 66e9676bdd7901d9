// The connection manager as programs see it: ids with IP addresses and ports, and channels that
// hold their events. It does for one link what the kernel's rdma_cm does.
#pragma once

#include <cerrno>
#include <list>
#include <set>
#include <unordered_set>

#include "common/net/neighbour_source.hpp"
#include "verbs_core/cm/connector.hpp"
#include "verbs_core/cm/port_table.hpp"

namespace uroce::cm {

// Whoever runs the ids. It must not call back into them from these.
class IdsHost {
public:
    virtual Reachability resolve(const AddressPair& pair) = 0;
    // Whether a program that listens on all links has yet to notice this one.
    virtual bool awaits_listener(std::uint64_t /*service*/) { return false; }
    // The channel was empty, and now holds an event.
    virtual void wake(abi::Handle channel) = 0;
    // The channel's last event has been taken or withdrawn.
    virtual void lull(abi::Handle channel) = 0;

protected:
    ~IdsHost() = default;
};

// Lets a host put off the refusal of a request, in case its listener is about to come back.
class ListenerMemory {
public:
    // A listener that has had requests has closed.
    virtual void add(std::uint16_t port, abi::Handle session, Time now) = 0;
    // A request has found no listener. Gives the session that may yet listen for it.
    virtual std::optional<abi::Handle> miss(std::uint16_t port, Time now) = 0;

protected:
    ~ListenerMemory() = default;
};

template <typename Reply>
struct Outcome {
    // Implicit, so that a function can return either.
    Outcome(int errno_value) : error(errno_value) {}
    Outcome(const Reply& value) : reply(value) {}

    int error = 0;
    Reply reply{};
};

// A transport derives its connection manager from this, and supplies the connector.
class Ids : protected ConnectorUser {
public:
    using SessionId = abi::Handle;

    // When the link's addresses or its MTU have changed.
    void set_link(const abi::LinkInfo& link) { link_ = link; }
    void remember_listeners_in(ListenerMemory& memory) { closed_listeners_ = &memory; }

    // A session is one program. It can name only its own channels and ids.
    SessionId open_session();
    void close_session(SessionId session, Time now);

    // Carries out any request of host_abi/cm.hpp but OpenCm.
    template <typename Request>
    Outcome<typename Request::Reply> call(SessionId session, const Request& request, Time now) {
        now_ = now;
        if constexpr (requires { request.channel; }) {
            const auto found = channels_.find(request.channel);
            if (found == channels_.end() || found->second.session != session) return EINVAL;
        }
        if constexpr (requires { request.id; }) {
            Id* id = find(session, request.id);
            if (id == nullptr) return EINVAL;
            return run(*id, request);
        } else {
            return run(session, request);
        }
    }

    std::size_t session_count() const { return sessions_.size(); }
    std::size_t id_count() const { return ids_.size(); }
    std::size_t listener_count() const { return listener_count_; }

protected:
    Ids(IdsHost& host, const abi::LinkInfo& link, std::uint64_t port_seed)
        : link_(link), host_(host), ports_(port_seed) {}
    ~Ids() = default;

    virtual Connector& connector() = 0;

    // Looks again for the neighbours of the ids that are resolving an address.
    void poll_resolutions();
    Time next_resolution() const {
        return resolutions_.empty() ? never : resolutions_.begin()->first;
    }

    abi::LinkInfo link_;
    Time now_{};

private:
    using Done = Outcome<abi::Nothing>;

    enum class Stage : std::uint8_t {
        bound,
        listening,
        resolving,
        address_resolved,
        route_resolved,
        connecting,
        unanswered,  // made by a peer's request
        answered,
    };

    using Events = std::list<abi::CmEvent>;
    using Serial = std::uint64_t;  // events are numbered in the order in which they were raised

    struct Resolution {
        Time started_at;
        Time deadline;
        Time next_look_at;
    };

    struct Id {
        abi::Handle handle;
        SessionId session;
        abi::Handle channel;
        Stage stage;
        abi::CmPortSpace port_space;
        abi::QpType type;
        abi::CmOptions options;
        abi::CmRoute route;
        ConnectionId connection;
        abi::Handle listener;  // only while the program has not heard of this id
        std::uint32_t backlog;
        bool has_had_requests;
        Resolution resolution;
        // Its events' places in the channel, so that no other id's events need be searched.
        std::map<Serial, Events::iterator> unread;
        std::set<std::pair<std::uint64_t, Serial>> unread_joins;  // by group

        bool holds_port() const { return stage < Stage::unanswered; }
        std::uint64_t service() const { return service_id(port_space, route.source.port); }
    };

    struct Channel {
        SessionId session;
        std::unordered_set<abi::Handle> ids;
        Events events;
    };

    struct Session {
        std::unordered_set<abi::Handle> channels;
        std::uint32_t ids = 0;
        std::uint32_t unread_events = 0;
    };

    // channels.cpp: the lives of sessions, channels, ids and events.
    Outcome<abi::Created> run(SessionId session, const abi::CmCreateChannel& request);
    Done run(SessionId session, const abi::CmDestroyChannel& request);
    Outcome<abi::CmEvent> run(SessionId session, const abi::CmTakeEvent& request);
    Done run(Id& id, const abi::CmDestroy& request);
    Done run(Id& id, const abi::CmMigrate& request);
    Done run(Id& id, const abi::CmLeave& request);
    abi::Handle new_handle();
    Id* find(SessionId session, abi::Handle handle);
    bool has_room(SessionId session) const;
    Id& add(const Id& id);
    void remove(Id& id);
    void raise(const abi::CmEvent& event) override;
    abi::CmEvent withdraw(Id& id, Serial serial);
    std::vector<abi::CmEvent> withdraw_all(Id& id);

    // ids.cpp: addresses and connections.
    Outcome<abi::CmBound> run(SessionId session, const abi::CmBind& request);
    Done run(Id& id, const abi::CmSetOptions& request);
    Outcome<abi::CmRoute> run(Id& id, const abi::CmQuery& request);
    Done run(Id& id, const abi::CmListen& request);
    Done run(Id& id, const abi::CmResolveAddress& request);
    Done run(Id& id, const abi::CmResolveRoute& request);
    Done run(Id& id, const abi::CmConnect& request);
    Done run(Id& id, const abi::CmAccept& request);
    Done run(Id& id, const abi::CmReject& request);
    Done run(Id& id, const abi::CmNotify& request);
    Done run(Id& id, const abi::CmDisconnect& request);
    Outcome<abi::CmQpChange> run(Id& id, const abi::CmQpAttributes& request);
    Done run(Id& id, const abi::CmJoin& request);
    int take_port(Id& id);
    std::optional<std::uint8_t> index_of(const Gid& address) const;
    std::optional<abi::AddressVector> path_to(const Id& id, const abi::CmAddress& peer) const;
    void go_on_resolving(Id& id, Reachability reachability);
    bool may_listen_again(std::uint16_t port);
    bool has_connection(const Id& id) { return connector().belongs_to(id.connection, id.handle); }
    Admission admit(const IncomingRequest& request) override;

    IdsHost& host_;
    PortTable ports_;
    std::unordered_map<SessionId, Session> sessions_;
    std::unordered_map<abi::Handle, Channel> channels_;
    std::unordered_map<abi::Handle, Id> ids_;
    std::set<std::pair<Time, abi::Handle>> resolutions_;  // by the time of the next look
    ListenerMemory* closed_listeners_ = nullptr;
    Serial last_serial_ = 0;
    std::size_t listener_count_ = 0;
    abi::Handle last_handle_ = 0;
};

}  // namespace uroce::cm
