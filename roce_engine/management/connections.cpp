#include "roce_engine/management/connections.hpp"

#include <algorithm>
#include <bit>
#include <cerrno>

#include "verbs_core/numbers.hpp"

namespace uroce::cm {
namespace {

using abi::CmEventType;

constexpr std::uint8_t target_ack_delay = 15;

std::uint8_t three_bits(std::uint8_t count) {
    return std::min<std::uint8_t>(count, 7);
}

// False if the message has too little room.
template <std::size_t room>
bool put_private_data(Bytes<room>& field, const abi::CmParameters& parameters) {
    if (parameters.private_bytes > room) return false;
    std::copy_n(parameters.private_data.begin(), parameters.private_bytes, field.begin());
    return true;
}

// A request's private data opens with its IP addresses. Nothing, if the program's leaves no room.
std::optional<abi::CmParameters> behind_ip_header(const OutgoingRequest& outgoing) {
    const abi::CmParameters& own = outgoing.parameters;
    if (own.private_bytes > own.private_data.size() - IpHeader::bytes) return std::nullopt;
    abi::CmParameters whole = own;
    const auto header = encode(IpHeader{outgoing.route.source, outgoing.route.destination.ip});
    const auto rest = std::ranges::copy(header, whole.private_data.begin()).out;
    std::copy_n(own.private_data.begin(), own.private_bytes, rest);
    whole.private_bytes += IpHeader::bytes;
    return whole;
}

void adopt(Connection& connection, const abi::CmParameters& own) {
    connection.local_qpn = own.qpn;
    connection.responder_resources = own.responder_resources;
    connection.initiator_depth = own.initiator_depth;
}

Req make_req(const Connection& connection, const OutgoingRequest& outgoing,
             const abi::LinkInfo& link) {
    const abi::CmParameters& own = outgoing.parameters;
    const bool xrc = connection.type == abi::QpType::xrc_send;
    const bool uc = connection.type == abi::QpType::uc;
    return {
        .local_id = connection.local_id,
        .service_id = connection.service_id,
        .guid = std::bit_cast<Bytes<8>>(link.guid),
        .qpn = own.qpn,
        .starting_psn = connection.receive_psn,
        .responder_resources = xrc ? std::uint8_t{0} : own.responder_resources,
        .initiator_depth = own.initiator_depth,
        .remote_response_timeout = response_timeout,
        .local_response_timeout = response_timeout,
        .max_cm_retries = max_retries,
        .transport = xrc ? Transport::extended : (uc ? Transport::uc : Transport::rc),
        .extended_transport = xrc ? extended_transport_xrc : std::uint8_t{0},
        .flow_control = own.flow_control != 0,
        .retry_count = connection.retry_count,
        .rnr_retry = three_bits(own.rnr_retry),
        .srq = own.srq != 0,
        .path_mtu = connection.path_mtu,
        .pkey = default_pkey,
        .local_lid = permissive_lid,
        .remote_lid = permissive_lid,
        .local_gid = outgoing.route.source.ip,
        .remote_gid = connection.path.destination,
        .flow_label = connection.path.flow_label,
        .traffic_class = connection.path.traffic_class,
        .hop_limit = connection.path.hop_limit,
        .service_level = connection.path.service_level,
        .ack_timeout = connection.ack_timeout,
    };
}

Rep make_rep(const Connection& connection, const abi::CmParameters& own,
             const abi::LinkInfo& link) {
    const bool xrc = connection.type == abi::QpType::xrc_receive;
    return {
        .local_id = connection.local_id,
        .remote_id = connection.remote_id,
        .qpn = xrc ? 0 : own.qpn,
        .xrc_qpn = xrc ? own.qpn : 0,
        .starting_psn = connection.receive_psn,
        .responder_resources = own.responder_resources,
        .initiator_depth = xrc ? std::uint8_t{0} : own.initiator_depth,
        .target_ack_delay = target_ack_delay,
        .flow_control = own.flow_control != 0,
        .rnr_retry = three_bits(own.rnr_retry),
        .srq = xrc || own.srq != 0,
        .guid = std::bit_cast<Bytes<8>>(link.guid),
    };
}

}  // namespace

std::vector<std::pair<const char*, std::uint64_t>> Counters::named() const {
    return {{"cm_connections_established", connections_established},
            {"cm_rejects_sent", rejects_sent},
            {"cm_retransmits", retransmits},
            {"cm_timeouts", timeouts},
            {"cm_duplicates", duplicates},
            {"cm_requests_dropped", requests_dropped},
            {"cm_malformed", malformed}};
}

int Connections::connect(const OutgoingRequest& outgoing, Time now, ConnectionId& id) {
    const std::optional<abi::CmParameters> parameters = behind_ip_header(outgoing);
    if (!parameters) return EINVAL;
    if (connections_.size() >= max_connections) return ENOMEM;
    const bool datagram = outgoing.type == abi::QpType::ud;
    Connection connection =
        draft(datagram ? State::sidr_sent : State::req_sent, outgoing.route.path);
    connection.owner = outgoing.owner;
    connection.type = outgoing.type;
    connection.padded_bytes = outgoing.padded_bytes;
    connection.transaction = random_();
    connection.service_id = outgoing.service;
    connection.path_mtu = mtu_code(outgoing.route.path_mtu_bytes);
    connection.retry_count = three_bits(outgoing.parameters.retry_count);
    connection.ack_timeout = outgoing.route.ack_timeout;
    adopt(connection, outgoing.parameters);

    const auto start = [&](auto request) {
        if (!put_private_data(request.private_data, *parameters)) return EINVAL;
        id = connection.local_id;
        send_until_answered(connections_[id] = connection, request, now);
        return 0;
    };
    return datagram ? start(SidrReq{connection.local_id, default_pkey, connection.service_id})
                    : start(make_req(connection, outgoing, link_));
}

int Connections::accept(ConnectionId id, const abi::CmParameters& parameters, Time now) {
    Connection& connection = connections_.at(id);
    switch (connection.state) {
        case State::req_received: {
            Rep rep = make_rep(connection, parameters, link_);
            if (!put_private_data(rep.private_data, parameters)) return EINVAL;
            adopt(connection, parameters);
            connection.state = State::rep_sent;
            send_until_answered(connection, rep, now);
            return 0;
        }
        case State::sidr_received: {
            SidrRep rep{.qpn = parameters.qpn,
                        .qkey = parameters.qkey != 0 ? parameters.qkey : abi::cm_datagram_qkey};
            if (!put_private_data(rep.private_data, parameters)) return EINVAL;
            send_sidr_rep(connection, rep, now);
            return 0;
        }
        case State::rep_received:
            confirm(connection, now);
            return 0;
        default:
            return EINVAL;
    }
}

void Connections::confirm(Connection& connection, Time now) {
    ++counters_.connections_established;
    connection.state = State::established;
    if (connection.peer_left) return enter_time_wait(connection, now);
    send_once(connection, Rtu{connection.local_id, connection.remote_id});
}

int Connections::reject(ConnectionId id, std::uint16_t reason, const abi::CmParameters& parameters,
                        Time now) {
    Connection& connection = connections_.at(id);
    switch (connection.state) {
        case State::req_sent:
        case State::req_received:
        case State::rep_sent:
        case State::rep_received: {
            Rej rej{.reason = reason == 0 ? RejectReason::consumer : RejectReason{reason}};
            if (!put_private_data(rej.private_data, parameters)) return EINVAL;
            send_rej(connection, rej, now);
            return 0;
        }
        case State::sidr_received: {
            SidrRep rep{.status = SidrStatus::rejected};
            if (!put_private_data(rep.private_data, parameters)) return EINVAL;
            send_sidr_rep(connection, rep, now);
            return 0;
        }
        default:
            return EINVAL;
    }
}

int Connections::note_first_packet(ConnectionId id) {
    Connection& connection = connections_.at(id);
    if (connection.state == State::established) return EISCONN;
    if (connection.state != State::rep_sent) return EINVAL;
    establish(connection);
    return 0;
}

void Connections::disconnect(ConnectionId id, Time now) {
    Connection* connection = owned(id);
    if (connection == nullptr) return;
    // After a REP the peer may well be established, and only its RTU lost.
    if (connection->state != State::established && connection->state != State::rep_sent) return;
    connection->state = State::dreq_sent;
    ++disconnecting_count_;
    connection->transaction = random_();
    send_until_answered(*connection, Dreq{id, connection->remote_id, connection->remote_qpn}, now);
}

void Connections::release(ConnectionId id, Time now) {
    disconnect(id, now);
    Connection* connection = owned(id);
    if (connection == nullptr) return;
    connection->owner = 0;
    switch (connection->state) {
        case State::req_sent: {
            // The peer's id is unknown, so Linux finds the connection by our GUID.
            Rej rej{.reason = RejectReason::timeout, .detail_bytes = sizeof link_.guid};
            std::ranges::copy(std::bit_cast<Bytes<8>>(link_.guid), rej.detail.begin());
            return send_rej(*connection, rej, now);
        }
        case State::req_received:
        case State::rep_received:
            return send_rej(*connection, {.reason = RejectReason::consumer}, now);
        case State::sidr_received:
            return send_sidr_rep(*connection, {.status = SidrStatus::rejected}, now);
        case State::dreq_sent:
            return;
        default:
            return finish(*connection, now);
    }
}

void Connections::handle_timeout(Time now) {
    while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
        expire(connections_.at(deadlines_.begin()->second), now);
    }
}

void Connections::expire(Connection& connection, Time now) {
    if (connection.state == State::finished) return erase(connection);
    if (connection.state == State::time_wait) {
        raise(connection, CmEventType::time_wait_exit);
        return finish(connection, now);
    }
    if (connection.retries_left > 0 || now < connection.patient_until) {
        if (connection.retries_left > 0) --connection.retries_left;
        ++counters_.retransmits;
        repeat(connection, true);
        connection.retry_interval =
            std::min(2 * connection.retry_interval, duration_of(response_timeout));
        return set_deadline(connection, now + connection.retry_interval);
    }
    ++counters_.timeouts;
    if (connection.state == State::dreq_sent) return enter_time_wait(connection, now);
    raise(connection, CmEventType::unreachable, -ETIMEDOUT);
    connection.last_sent.reset();
    finish(connection, now);
}

const Connection* Connections::find(ConnectionId id) const {
    const auto found = connections_.find(id);
    const bool alive = found != connections_.end() && found->second.state != State::finished;
    return alive ? &found->second : nullptr;
}

bool Connections::belongs_to(ConnectionId id, abi::Handle owner) const {
    const Connection* connection = find(id);
    return connection != nullptr && connection->owner == owner;
}

Connection* Connections::owned(ConnectionId id) {
    return const_cast<Connection*>(find(id));
}

Connection Connections::draft(State state, const abi::AddressVector& path) {
    Connection connection{.state = state, .path = path};
    while (connection.local_id == 0 || connections_.contains(connection.local_id)) {
        connection.local_id = static_cast<std::uint32_t>(random_());
    }
    connection.receive_psn = random_() & mask_24_bits;
    return connection;
}

void Connections::send_rej(Connection& connection, Rej rej, Time now) {
    rej.local_id = connection.local_id;
    rej.remote_id = connection.remote_id;
    rej.subject = connection.state == State::req_received   ? Subject::req
                  : connection.state == State::rep_received ? Subject::rep
                                                            : Subject::other;
    ++counters_.rejects_sent;
    send_once(connection, rej);
    finish(connection, now);
}

void Connections::send_sidr_rep(Connection& connection, SidrRep rep, Time now) {
    rep.request_id = connection.remote_id;
    rep.service_id = connection.service_id;
    send_once(connection, rep);
    finish(connection, now);
}

void Connections::send_once(Connection& connection, const Message& message) {
    connection.last_sent = encode({connection.transaction, message});
    repeat(connection);
}

void Connections::send_until_answered(Connection& connection, const Message& message, Time now) {
    send_once(connection, message);
    connection.retries_left = max_retries + extra_retries;
    connection.retry_interval = first_retry_after;
    connection.first_sent_at = connection.patient_until = now;
    set_deadline(connection, now + first_retry_after);
}

void Connections::repeat(const Connection& connection, bool after_silence) {
    if (connection.last_sent)
        sender_.send(
            {connection.path, *connection.last_sent, connection.padded_bytes, after_silence});
}

void Connections::raise(const Connection& connection, CmEventType type, int status,
                        const abi::CmParameters& parameters) {
    if (connection.owner == 0) return;
    user_.raise({.type = type,
                 .status = status,
                 .id = connection.owner,
                 .path = connection.path,
                 .parameters = parameters});
}

void Connections::establish(Connection& connection, const abi::CmParameters& parameters) {
    ++counters_.connections_established;
    connection.state = State::established;
    connection.last_sent.reset();
    set_deadline(connection, never);
    raise(connection, CmEventType::established, 0, parameters);
}

void Connections::enter_time_wait(Connection& connection, Time now) {
    // This is the only way out of dreq_sent.
    if (connection.state == State::dreq_sent) --disconnecting_count_;
    raise(connection, CmEventType::disconnected);
    connection.last_sent.reset();
    if (connection.owner == 0) return finish(connection, now);
    forget_remote_qp(connection);
    connection.state = State::time_wait;
    // A packet lives for half an ACK timeout each way. The peer chose it, so it is bounded here.
    set_deadline(connection, now + duration_of(std::min(connection.ack_timeout, response_timeout)));
}

void Connections::finish(Connection& connection, Time now) {
    forget_remote_qp(connection);
    connection.state = State::finished;
    connection.owner = 0;
    if (++finished_count_ > max_finished_connections) return erase(connection);
    set_deadline(connection, now + remembered_for);
}

// From here on the peer may use its QP for another connection.
void Connections::forget_remote_qp(Connection& connection) {
    const auto found = by_remote_qpn_.find({connection.path.destination, connection.remote_qpn});
    if (found != by_remote_qpn_.end() && found->second == connection.local_id) {
        by_remote_qpn_.erase(found);
    }
}

void Connections::erase(Connection& connection) {
    --finished_count_;
    set_deadline(connection, never);
    if (connection.passive) by_request_.erase({connection.path.destination, connection.remote_id});
    connections_.erase(ConnectionId{connection.local_id});
}

void Connections::set_deadline(Connection& connection, Time deadline) {
    deadlines_.erase({connection.deadline, connection.local_id});
    connection.deadline = deadline;
    if (deadline != never) deadlines_.emplace(deadline, connection.local_id);
}

}  // namespace uroce::cm
