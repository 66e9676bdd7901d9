// What each of the peer's messages does to a connection.
#include <algorithm>

#include "roce_engine/management/connections.hpp"

namespace uroce::cm {
namespace {

using abi::CmEventType;
using Verdict = Admission::Verdict;

// In the detail of a REJ for an invalid path MTU: the largest that its sender takes.
constexpr int mtu_detail_shift = 4;

// A message does not say how much of its private data is meant, so programs get all of it.
abi::CmParameters private_data_of(const auto& message) {
    abi::CmParameters parameters{};
    parameters.private_bytes = static_cast<std::uint8_t>(message.private_data.size());
    std::ranges::copy(message.private_data, parameters.private_data.begin());
    return parameters;
}

// Takes over what a REQ or a REP says about the peer's QP, and returns it for the program.
abi::CmParameters learn(Connection& connection, const auto& message, std::uint32_t remote_qpn) {
    const auto within_limit = [](std::uint32_t depth) {
        return static_cast<std::uint8_t>(std::min(depth, abi::max_reads_in_flight));
    };
    connection.remote_id = message.local_id;
    connection.remote_qpn = remote_qpn;
    connection.send_psn = message.starting_psn;
    connection.responder_resources = within_limit(message.initiator_depth);
    connection.initiator_depth = within_limit(message.responder_resources);
    connection.rnr_retry = message.rnr_retry;

    abi::CmParameters offer = private_data_of(message);
    offer.qpn = remote_qpn;
    offer.responder_resources = connection.responder_resources;
    offer.initiator_depth = connection.initiator_depth;
    offer.retry_count = connection.retry_count;
    offer.rnr_retry = message.rnr_retry;
    offer.flow_control = message.flow_control;
    offer.srq = message.srq;
    return offer;
}

// Takes the IP header off the front of a request's private data.
IncomingRequest incoming_request(const Connection& connection, abi::CmParameters offer) {
    auto& data = offer.private_data;
    Bytes<IpHeader::bytes> header_bytes;
    std::copy_n(data.begin(), header_bytes.size(), header_bytes.begin());
    std::fill(std::shift_left(data.begin(), data.end(), IpHeader::bytes), data.end(), 0);
    offer.private_bytes -= IpHeader::bytes;
    const std::optional<IpHeader> header = parse_ip_header(header_bytes);
    return {connection.local_id,    connection.type,
            connection.service_id,  header ? std::optional(header->source.port) : std::nullopt,
            connection.path,        mtu_bytes(connection.path_mtu),
            connection.ack_timeout, offer};
}

std::optional<abi::QpType> passive_type(const Req& req) {
    if (req.transport == Transport::rc) return abi::QpType::rc;
    if (req.transport == Transport::uc) return abi::QpType::uc;
    if (req.transport == Transport::extended && req.extended_transport == extended_transport_xrc) {
        return abi::QpType::xrc_receive;
    }
    return std::nullopt;
}

}  // namespace

void Connections::handle(const ManagementDatagram& datagram, Time now) {
    const std::optional<Envelope> envelope = parse(datagram.mad);
    if (!envelope || !link_.has_address_at(datagram.path.source_index)) {
        ++counters_.malformed;
        return;
    }
    Arrival arrival{datagram.path, envelope->transaction, now};
    arrival.reply_path.hop_limit = wire::default_hop_limit;
    arrival.reply_path.traffic_class &= 0xfc;  // without the ECN marks that it gathered
    std::visit([&](const auto& message) { on(message, arrival); }, envelope->message);
}

void Connections::on(const Req& req, const Arrival& arrival) {
    if (Connection* known = requested_as(req.local_id, arrival)) {
        return on_duplicate(*known, arrival);
    }
    Rej rej{.remote_id = req.local_id, .subject = Subject::req};
    const auto refuse = [&](RejectReason reason) {
        rej.reason = reason;
        answer(arrival, rej);
    };
    const std::optional<abi::QpType> type = passive_type(req);
    if (!type) return refuse(RejectReason::invalid_transport_type);
    if (!is_mtu_code(req.path_mtu) || mtu_bytes(req.path_mtu) > link_.max_path_mtu_bytes) {
        rej.detail_bytes = 1;
        rej.detail[0] =
            static_cast<std::uint8_t>(mtu_code(link_.max_path_mtu_bytes) << mtu_detail_shift);
        return refuse(RejectReason::invalid_path_mtu);
    }
    if (evict_stale(req.qpn, arrival)) return refuse(RejectReason::stale_connection);

    // The packet's own addresses count, not the GIDs that the message claims.
    Connection connection = draft(State::req_received, arrival.reply_path);
    connection.path.flow_label = req.flow_label;
    connection.path.traffic_class = req.traffic_class;
    connection.path.service_level = req.service_level;
    connection.type = *type;
    connection.transaction = arrival.transaction;
    connection.service_id = req.service_id;
    connection.path_mtu = req.path_mtu;
    connection.retry_count = req.retry_count;
    connection.ack_timeout = req.ack_timeout;
    const abi::CmParameters parameters = learn(connection, req, req.qpn);
    switch (offer(connection, parameters)) {
        case Verdict::admitted:
            by_remote_qpn_[{connection.path.destination, req.qpn}] = connection.local_id;
            return;
        case Verdict::no_service:
            return refuse(RejectReason::invalid_service_id);
        case Verdict::wrong_transport:
            return refuse(RejectReason::invalid_transport_type);
        case Verdict::busy:
            return;
    }
}

void Connections::on(const SidrReq& req, const Arrival& arrival) {
    if (Connection* known = requested_as(req.request_id, arrival)) {
        ++counters_.duplicates;
        if (known->type == abi::QpType::ud) repeat(*known);
        return;
    }
    Connection connection = draft(State::sidr_received, arrival.reply_path);
    connection.type = abi::QpType::ud;
    connection.remote_id = req.request_id;
    connection.transaction = arrival.transaction;
    connection.service_id = req.service_id;
    connection.path_mtu = mtu_code(link_.max_path_mtu_bytes);
    const Verdict verdict = offer(connection, private_data_of(req));
    if (verdict == Verdict::admitted || verdict == Verdict::busy) return;
    answer(arrival, SidrRep{.request_id = req.request_id,
                            .status = SidrStatus::unsupported,
                            .service_id = req.service_id});
}

// A busy listener stays silent, so that the peer tries again.
Verdict Connections::offer(Connection connection, const abi::CmParameters& parameters) {
    connection.passive = true;
    const auto [verdict, owner] = connections_.size() < max_connections
                                      ? user_.admit(incoming_request(connection, parameters))
                                      : Admission{Verdict::busy};
    if (verdict == Verdict::busy) ++counters_.requests_dropped;
    if (verdict != Verdict::admitted) return verdict;
    connection.owner = owner;
    by_request_[{connection.path.destination, connection.remote_id}] = connection.local_id;
    connections_[connection.local_id] = connection;
    return verdict;
}

void Connections::on(const Rep& rep, const Arrival& arrival) {
    Rej rej{.local_id = rep.remote_id, .remote_id = rep.local_id, .subject = Subject::rep};
    Connection* connection = addressed(rep.remote_id, arrival);
    if (connection == nullptr || connection->state != State::req_sent) {
        if (connection != nullptr && !connection->passive &&
            connection->remote_id == rep.local_id) {
            return on_duplicate(*connection, arrival);
        }
        rej.reason = RejectReason::invalid_communication_id;
        return answer(arrival, rej);
    }
    const std::uint32_t qpn = connection->type == abi::QpType::xrc_send ? rep.xrc_qpn : rep.qpn;
    const bool stale = evict_stale(qpn, arrival);
    const abi::CmParameters parameters = learn(*connection, rep, qpn);
    connection->state = State::rep_received;
    if (stale) {
        rej.reason = RejectReason::stale_connection;
        raise(*connection, CmEventType::rejected, static_cast<int>(rej.reason));
        return send_rej(*connection, rej, arrival.now);
    }
    by_remote_qpn_[{connection->path.destination, qpn}] = connection->local_id;
    set_deadline(*connection, never);
    raise(*connection, CmEventType::connect_response, 0, parameters);
}

// A REQ or a REP has come again, so our answer is late or was lost.
void Connections::on_duplicate(Connection& connection, const Arrival& arrival) {
    ++counters_.duplicates;
    const Subject subject = connection.passive ? Subject::req : Subject::rep;
    switch (connection.state) {
        case State::req_received:
        case State::rep_received:
            return answer(arrival,
                          Mra{connection.local_id, connection.remote_id, subject, service_timeout});
        case State::time_wait:
        case State::finished:
            if (connection.last_sent) return repeat(connection);
            return answer(arrival, Rej{connection.local_id, connection.remote_id, subject,
                                       RejectReason::stale_connection});
        default:
            return repeat(connection);
    }
}

// A QP has one connection at a time. If the peer offers one that we hold to be connected, the peer
// has restarted or its DREQ was lost: the old connection ends, and the new one is refused.
bool Connections::evict_stale(std::uint32_t remote_qpn, const Arrival& arrival) {
    const auto found = by_remote_qpn_.find({arrival.reply_path.destination, remote_qpn});
    if (found == by_remote_qpn_.end()) return false;
    disconnect(found->second, arrival.now);
    return true;
}

void Connections::on(const Rtu& rtu, const Arrival& arrival) {
    Connection* connection = addressed(rtu.remote_id, rtu.local_id, arrival);
    if (connection != nullptr && connection->state == State::rep_sent) {
        establish(*connection, private_data_of(rtu));
    }
}

void Connections::on(const Mra& mra, const Arrival& arrival) {
    Connection* connection = addressed(mra.remote_id, arrival);
    if (connection == nullptr) return;
    if ((connection->state == State::req_sent && mra.subject == Subject::req) ||
        (connection->state == State::rep_sent && mra.subject == Subject::rep)) {
        // Retries go on meanwhile: they are what recovers a lost REJ or RTU.
        connection->patient_until = std::min(arrival.now + duration_of(mra.service_timeout),
                                             connection->first_sent_at + longest_wait);
    }
}

void Connections::on(const Rej& rej, const Arrival& arrival) {
    // Whoever gives up before our answer arrives does not know our id.
    Connection* connection = rej.remote_id == 0 ? requested_as(rej.local_id, arrival)
                                                : addressed(rej.remote_id, arrival);
    if (connection == nullptr) return;
    if (connection->state != State::req_sent && connection->remote_id != rej.local_id) return;
    switch (connection->state) {
        case State::req_sent:
            if (retry_with_smaller_mtu(*connection, rej, arrival.now)) return;
            [[fallthrough]];
        case State::req_received:
        case State::rep_sent:
        case State::rep_received:
            raise(*connection, CmEventType::rejected, static_cast<int>(rej.reason),
                  private_data_of(rej));
            connection->last_sent.reset();
            return finish(*connection, arrival.now);
        case State::established:
        case State::dreq_sent:
            return enter_time_wait(*connection, arrival.now);
        default:
            return;
    }
}

// True if the REJ is dealt with.
bool Connections::retry_with_smaller_mtu(Connection& connection, const Rej& rej, Time now) {
    const auto mtu = static_cast<std::uint8_t>(rej.detail[0] >> mtu_detail_shift);
    if (rej.reason != RejectReason::invalid_path_mtu || rej.detail_bytes == 0 ||
        !is_mtu_code(mtu) || mtu > connection.path_mtu) {
        return false;
    }
    // Equal, if this is a second answer to the REQ that we have already replaced.
    if (mtu < connection.path_mtu) {
        Req req = std::get<Req>(parse(connection.last_sent.value()).value().message);
        req.path_mtu = connection.path_mtu = mtu;
        send_until_answered(connection, req, now);
    }
    return true;
}

void Connections::on(const Dreq& dreq, const Arrival& arrival) {
    answer(arrival, Drep{dreq.remote_id, dreq.local_id});
    Connection* connection = addressed(dreq.remote_id, dreq.local_id, arrival);
    if (connection == nullptr || connection->local_qpn != dreq.remote_qpn) return;
    switch (connection->state) {
        case State::rep_received:
            connection->peer_left = true;
            return;
        case State::rep_sent:
            // The peer was connected, and may have sent data. Only its RTU went missing.
            establish(*connection);
            [[fallthrough]];
        case State::established:
        case State::dreq_sent:
            return enter_time_wait(*connection, arrival.now);
        default:
            ++counters_.duplicates;
    }
}

void Connections::on(const Drep& drep, const Arrival& arrival) {
    Connection* connection = addressed(drep.remote_id, drep.local_id, arrival);
    if (connection != nullptr && connection->state == State::dreq_sent) {
        enter_time_wait(*connection, arrival.now);
    }
}

void Connections::on(const SidrRep& rep, const Arrival& arrival) {
    Connection* connection = addressed(rep.request_id, arrival);
    if (connection == nullptr || connection->state != State::sidr_sent) return;
    abi::CmParameters parameters = private_data_of(rep);
    parameters.qpn = rep.qpn;
    parameters.qkey = rep.qkey;
    const bool found = rep.status == SidrStatus::success;
    raise(*connection, found ? CmEventType::established : CmEventType::unreachable,
          static_cast<int>(rep.status), parameters);
    connection->last_sent.reset();
    finish(*connection, arrival.now);
}

// A connection listens only to its peer's address.
Connection* Connections::addressed(ConnectionId id, const Arrival& arrival) {
    const auto found = connections_.find(id);
    if (found == connections_.end()) return nullptr;
    Connection& connection = found->second;
    return connection.path.destination == arrival.reply_path.destination ? &connection : nullptr;
}

Connection* Connections::addressed(ConnectionId id, std::uint32_t remote_id,
                                   const Arrival& arrival) {
    Connection* connection = addressed(id, arrival);
    return connection != nullptr && connection->remote_id == remote_id ? connection : nullptr;
}

Connection* Connections::requested_as(std::uint32_t remote_id, const Arrival& arrival) {
    const auto found = by_request_.find({arrival.reply_path.destination, remote_id});
    return found == by_request_.end() ? nullptr : &connections_.at(found->second);
}

// Keeps no state, so no flood of questions can fill a table.
void Connections::answer(const Arrival& arrival, const Message& message) {
    if (std::holds_alternative<Rej>(message)) ++counters_.rejects_sent;
    sender_.send({arrival.reply_path, encode({arrival.transaction, message})});
}

}  // namespace uroce::cm
