#include "verbs_core/cm/ids.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace uroce::cm {
namespace {

using abi::CmEventType;
using abi::QpType;
using std::chrono::milliseconds;

// However short the program's timeout, a neighbour gets this long to answer.
constexpr Time least_resolution_time = milliseconds(100);
// However long that timeout is, an unreachable neighbour is awaited only this long, as in Linux.
constexpr Time silent_neighbour_time = milliseconds(3000);
constexpr Time least_poll_interval = std::chrono::microseconds(100);
constexpr Time longest_poll_interval = milliseconds(10);
// Enough to find a port while one in a hundred is free.
constexpr int max_port_attempts = 1024;

bool suits(abi::CmPortSpace space, QpType type) {
    switch (space) {
        case abi::CmPortSpace::tcp:
            return type == QpType::rc;
        case abi::CmPortSpace::udp:
        case abi::CmPortSpace::ipoib:
            return type == QpType::ud;
        case abi::CmPortSpace::ib:
            return type == QpType::rc || type == QpType::uc || type == QpType::ud ||
                   type == QpType::xrc_send || type == QpType::xrc_receive;
    }
    return false;
}

}  // namespace

void Ids::poll_resolutions() {
    std::map<AddressPair, Reachability> asked;  // a thousand ids may wait for one neighbour
    while (!resolutions_.empty() && resolutions_.begin()->first <= now_) {
        Id& id = ids_.at(resolutions_.extract(resolutions_.begin()).value().second);
        const auto [answer, first] =
            asked.try_emplace({id.route.source.ip, id.route.destination.ip});
        if (first) answer->second = host_.resolve(answer->first);
        go_on_resolving(id, answer->second);
    }
}

// ---- Addresses

Outcome<abi::CmBound> Ids::run(SessionId session, const abi::CmBind& request) {
    if (!suits(request.port_space, request.qp_type)) return EINVAL;
    if (request.options.ack_timeout > abi::max_cm_ack_timeout) return EINVAL;
    if (!request.address.is_wildcard() && !index_of(request.address.ip)) return EADDRNOTAVAIL;
    if (sessions_.at(session).ids >= abi::max_cm_ids) return ENOMEM;
    Id id{new_handle(),       session,         request.channel, Stage::bound,
          request.port_space, request.qp_type, request.options, {request.address}};
    if (const int error = take_port(id)) return error;
    add(id);
    // A server that lets us choose its port may tell a client before it listens.
    if (request.address.port == 0 && request.address.is_wildcard() && closed_listeners_ != nullptr)
        closed_listeners_->add(id.route.source.port, session, now_);
    return abi::CmBound{id.handle, id.route.source.port};
}

int Ids::take_port(Id& id) {
    abi::CmAddress& address = id.route.source;
    const bool any_port = address.port == 0;
    for (int attempts = 1;; ++attempts) {
        if (const int error = ports_.bind(id.handle, id.port_space, address, id.options))
            return error;
        const int error =
            connector().bind({id.handle, id.session, id.port_space, address, id.options, any_port});
        if (error == 0) return 0;
        ports_.unbind(id.handle, id.service());
        if (error != EADDRINUSE || !any_port) return error;
        if (attempts == max_port_attempts) return EADDRNOTAVAIL;
        address.port = 0;
    }
}

Ids::Done Ids::run(Id& id, const abi::CmSetOptions& request) {
    if (request.options.ack_timeout > abi::max_cm_ack_timeout) return EINVAL;
    id.options = request.options;
    if (id.stage == Stage::bound) ports_.set_options(id.handle, id.service(), id.options);
    return 0;
}

Outcome<abi::CmRoute> Ids::run(Id& id, const abi::CmQuery&) {
    return id.route;
}

Ids::Done Ids::run(Id& id, const abi::CmListen& request) {
    if (id.stage != Stage::bound && id.stage != Stage::listening) return EINVAL;
    if (!ports_.may_listen(id.handle, id.service())) return EADDRINUSE;
    if (const int error = connector().listen(id.handle, id.options)) return error;
    ports_.listen(id.handle, id.service());
    if (std::exchange(id.stage, Stage::listening) == Stage::bound) ++listener_count_;
    id.backlog =
        request.backlog == 0 ? abi::max_cm_backlog : std::min(request.backlog, abi::max_cm_backlog);
    return 0;
}

Ids::Done Ids::run(Id& id, const abi::CmResolveAddress& request) {
    if (id.stage != Stage::bound) return EINVAL;
    if (!has_room(id.session)) return ENOMEM;
    const Gid source = id.route.source.is_wildcard() ? request.source : id.route.source.ip;
    if (!index_of(source)) return EADDRNOTAVAIL;
    if (is_ipv4(source) != is_ipv4(request.destination.ip)) return EINVAL;
    ports_.narrow(id.handle, id.service(), source);
    id.route.source.ip = source;
    id.route.destination = request.destination;
    id.stage = Stage::resolving;

    // A little early, so that the error reaches the program within its timeout.
    const Time patience = Time(milliseconds(request.timeout_ms)) / 16 * 15;
    id.resolution = {now_, now_ + std::max(patience, least_resolution_time)};
    go_on_resolving(id, host_.resolve({source, request.destination.ip}));
    return 0;
}

// Raises the outcome or, if it is too early to tell, schedules the next look.
void Ids::go_on_resolving(Id& id, Reachability reachability) {
    Resolution& resolution = id.resolution;
    const Time waited = now_ - resolution.started_at;
    const bool hopeless = reachability == Reachability::unreachable &&
                          (link_.loopback || waited >= silent_neighbour_time);
    if (reachability == Reachability::resolved) {
        id.stage = Stage::address_resolved;
        raise({.type = CmEventType::address_resolved, .id = id.handle});
    } else if (hopeless || now_ >= resolution.deadline) {
        id.stage = Stage::bound;
        raise({CmEventType::address_error, hopeless ? -EHOSTUNREACH : -ETIMEDOUT, id.handle});
    } else {
        const Time interval = std::clamp(waited, least_poll_interval, longest_poll_interval);
        // Looks fall on multiples of the interval, so that ids which have waited long share them.
        resolution.next_look_at = std::min(now_ - now_ % interval + interval, resolution.deadline);
        resolutions_.emplace(resolution.next_look_at, id.handle);
    }
}

Ids::Done Ids::run(Id& id, const abi::CmResolveRoute&) {
    if (id.stage != Stage::address_resolved) return EINVAL;
    const auto path = path_to(id, id.route.destination);
    if (!path) return EADDRNOTAVAIL;
    id.route.has_path = true;
    id.route.path = *path;
    id.route.path_mtu_bytes = link_.max_path_mtu_bytes;
    id.route.ack_timeout =
        id.options.has_ack_timeout ? id.options.ack_timeout : default_ack_timeout;
    id.stage = Stage::route_resolved;
    raise({.type = CmEventType::route_resolved, .id = id.handle});
    return 0;
}

Ids::Done Ids::run(Id& id, const abi::CmJoin& request) {
    if (id.type != QpType::ud || id.stage == Stage::listening || !is_multicast(request.address) ||
        is_ipv4(request.address) != is_ipv4(id.route.source.ip)) {
        return EINVAL;
    }
    if (!has_room(id.session)) return ENOMEM;
    const auto path = path_to(id, {request.address});
    if (!path) return EINVAL;
    raise({.type = CmEventType::multicast_join,
           .id = id.handle,
           .group = request.group,
           .path = *path,
           .parameters = {.qpn = 0xffffff, .qkey = abi::cm_datagram_qkey}});
    return 0;
}

std::optional<std::uint8_t> Ids::index_of(const Gid& address) const {
    for (std::uint32_t index = 0; index < link_.address_count; ++index) {
        if (link_.addresses[index].gid == address) return static_cast<std::uint8_t>(index);
    }
    return std::nullopt;
}

std::optional<abi::AddressVector> Ids::path_to(const Id& id, const abi::CmAddress& peer) const {
    const auto source_index = index_of(id.route.source.ip);
    if (!source_index) return std::nullopt;
    return abi::AddressVector{
        .destination = peer.ip,
        .flow_label = (id.route.source.port * 31U + peer.port) & wire::flow_label_mask,
        .source_index = *source_index,
        .hop_limit = wire::default_hop_limit,
        .traffic_class = id.options.traffic_class,
        .service_level = static_cast<std::uint8_t>(id.options.traffic_class >> 5),
    };
}

// ---- Connections

Ids::Done Ids::run(Id& id, const abi::CmConnect& request) {
    if (id.stage != Stage::route_resolved || id.type == QpType::xrc_receive ||
        is_multicast(id.route.destination.ip)) {
        return EINVAL;
    }
    if (request.padded_bytes > link_.max_path_mtu_bytes) return EMSGSIZE;
    // The link's addresses and MTU may have changed since the route was resolved.
    const auto source_index = index_of(id.route.source.ip);
    if (!source_index) return EADDRNOTAVAIL;
    id.route.path.source_index = *source_index;
    id.route.path_mtu_bytes =
        std::min<std::uint32_t>(id.route.path_mtu_bytes, link_.max_path_mtu_bytes);
    const OutgoingRequest outgoing{id.handle,
                                   id.type,
                                   service_id(id.port_space, id.route.destination.port),
                                   id.route,
                                   request.parameters,
                                   request.padded_bytes};
    if (const int error = connector().connect(outgoing, now_, id.connection)) return error;
    id.stage = Stage::connecting;
    return 0;
}

bool Ids::may_listen_again(std::uint16_t port) {
    if (closed_listeners_ == nullptr) return false;
    const std::optional<SessionId> session = closed_listeners_->miss(port, now_);
    return session && sessions_.contains(*session);
}

Admission Ids::admit(const IncomingRequest& request) {
    using Verdict = Admission::Verdict;
    const abi::AddressVector& path = request.path;
    const Gid& own_address = link_.addresses[path.source_index].gid;
    const abi::Handle handle = ports_.listener(request.service, own_address);
    if (handle == 0 && (may_listen_again(static_cast<std::uint16_t>(request.service)) ||
                        host_.awaits_listener(request.service))) {
        return {Verdict::busy};
    }
    if (!request.peer_port || handle == 0) return {Verdict::no_service};

    Id& listener = ids_.at(handle);
    if (listener.type != request.type) return {Verdict::wrong_transport};
    if (listener.unread.size() >= listener.backlog || !has_room(listener.session) ||
        sessions_.at(listener.session).ids >= abi::max_cm_ids) {
        return {Verdict::busy};
    }
    listener.has_had_requests = true;
    const Id& id = add({
        .handle = new_handle(),
        .session = listener.session,
        .channel = listener.channel,
        .stage = Stage::unanswered,
        .port_space = listener.port_space,
        .type = listener.type,
        .options = listener.options,
        .route = {.source = {own_address, listener.route.source.port},
                  .destination = {path.destination, *request.peer_port},
                  .has_path = true,
                  .path = path,
                  .path_mtu_bytes = request.path_mtu_bytes,
                  .ack_timeout = request.ack_timeout},
        .connection = request.connection,
        .listener = handle,
    });
    raise({CmEventType::connect_request, 0, id.handle, handle, 0, path, request.parameters});
    return {Verdict::admitted, id.handle};
}

Ids::Done Ids::run(Id& id, const abi::CmAccept& request) {
    if (id.connection == 0) return EINVAL;
    if (!has_connection(id)) return ECONNABORTED;
    // The connector may raise an event at once, which an unanswered id would not get.
    const Stage before = id.stage;
    if (before == Stage::unanswered) id.stage = Stage::answered;
    const int error = connector().accept(id.connection, request.parameters, now_);
    if (error != 0) id.stage = before;
    return error;
}

Ids::Done Ids::run(Id& id, const abi::CmReject& request) {
    if (!has_connection(id)) return EINVAL;
    return connector().reject(id.connection, request.reason, request.parameters, now_);
}

Ids::Done Ids::run(Id& id, const abi::CmNotify&) {
    return has_connection(id) ? connector().note_first_packet(id.connection) : EINVAL;
}

Ids::Done Ids::run(Id& id, const abi::CmDisconnect&) {
    if (id.connection == 0) return EINVAL;
    if (has_connection(id)) connector().disconnect(id.connection, now_);
    return 0;
}

Outcome<abi::CmQpChange> Ids::run(Id& id, const abi::CmQpAttributes& request) {
    const ConnectionId connection = has_connection(id) ? id.connection : 0;
    const auto change = connector().qp_change(connection, request.state, id.type, id.options);
    if (change) return *change;
    return id.connection != connection ? ECONNABORTED : EINVAL;
}

}  // namespace uroce::cm
