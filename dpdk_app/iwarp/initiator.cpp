// The active side: from rdma_connect to the peer's reply.
#include <sys/socket.h>

#include "common/os/clock.hpp"
#include "common/os/errors.hpp"
#include "dpdk_app/iwarp/connections.hpp"

namespace uroce::iwarp {
namespace {

using namespace std::chrono_literals;
using abi::CmEventType;

// For TCP's handshake and the reply together, which waits for the peer's program.
constexpr Time longest_connecting = 20s;

// Servers such as perftest's and qperf's tell a client to connect just before they listen.
constexpr Time head_start_forgiven = 400ms;
constexpr Time least_pause = 1ms;

// As Linux's rdma_cm chooses it.
CmEventType event_for(int error) {
    if (error == ECONNRESET || error == ECONNREFUSED) return CmEventType::rejected;
    const bool is_silent = error == ETIMEDOUT || error == EHOSTUNREACH || error == ENETUNREACH;
    return is_silent ? CmEventType::unreachable : CmEventType::connect_error;
}

}  // namespace

int Connections::connect(const cm::OutgoingRequest& outgoing, Time /*now*/, cm::ConnectionId& id) {
    const auto port = ports_.find(outgoing.owner);
    if (port == ports_.end() || outgoing.padded_bytes != 0) return EOPNOTSUPP;
    Connection& connection = add(State::dialling, {});
    connection.own = outgoing.route.source;
    connection.peer = outgoing.route.destination;
    connection.options.traffic_class = outgoing.route.path.traffic_class;
    connection.request = request_for(outgoing.parameters, setup_.wants_crc);
    if (const int error =
            choose_qp(connection, outgoing.parameters.qpn) ? dial(connection) : EINVAL) {
        remove(connection);
        return error;
    }
    // The new socket holds the port from now on.
    connection.charge = std::move(port->second.charge);
    unbind(outgoing.owner);
    connection.owner = outgoing.owner;
    id = connection.id;
    return 0;
}

// The handshake's outcome always comes later, even on loopback.
int Connections::dial(Connection& connection) {
    try {
        UniqueFd socket = bound_socket(setup_.interface, connection.own, connection.options, false);
        const SocketAddress peer = socket_address_of(connection.peer.ip, connection.peer.port);
        if (::connect(socket.get(), &peer.any, sizeof peer) != 0 && errno != EINPROGRESS)
            return errno;
        watch(connection, std::move(socket), EPOLLOUT | EPOLLONESHOT);
    } catch (const Error& error) {
        return error.number();
    }
    enter(connection, State::dialling, connection.began_at + longest_connecting);
    return 0;
}

void Connections::send_request(Connection& connection) {
    if (send_greeting(connection.socket->fd(), connection.request)) {
        connection.reader.emplace(Greeting::Kind::reply);
        connection.state = State::awaiting_reply;
        return connection.socket->wait_for(EPOLLIN);
    }
    const int error = errno;
    const Time now = monotonic_now();
    const Time waited = now - connection.began_at;
    if (error != ECONNREFUSED || waited >= head_start_forgiven) return fail(connection, error);
    enter(connection, State::awaiting_redial,
          now + std::clamp<Time>(waited, least_pause, head_start_forgiven / 4));
}

void Connections::read_reply(Connection& connection) {
    if (const int error = read_greeting(connection.socket->fd(), *connection.reader)) {
        if (error == EAGAIN) return;
        // Intel's NICs reset a connection whose request does not ask for peer-to-peer mode.
        if (error != ECONNRESET || !ask_for_peer_to_peer(connection.request))
            return fail(connection, error);
        connection.socket->wait_for(EPOLLONESHOT);
        return enter(connection, State::awaiting_redial, monotonic_now());
    }
    const std::optional<Greeting> reply =
        std::exchange(connection.reader, std::nullopt)->greeting();
    if (reply && reply->rejects) {
        abi::CmParameters told = offer_in(*reply);
        told.responder_resources = told.initiator_depth = 0;  // as on siw
        return fail(connection, ECONNRESET, told);
    }
    const auto outcome = reply ? conclude(connection.request, *reply) : Cause::bad_greeting;
    if (const Cause* cause = std::get_if<Cause>(&outcome)) {
        ++malformed_;
        return fail(connection, EINVAL, {}, terminate_fpdu(*cause, {}, true));
    }
    if (const int error = open(connection, std::get<Terms>(outcome), nullptr, offer_in(*reply)))
        fail(connection, error);
}

void Connections::fail(Connection& connection, int error, const abi::CmParameters& told,
                       Bytes farewell) {
    if (error == EPIPE) error = ECONNRESET;
    user_.raise(
        {.type = event_for(error), .status = -error, .id = connection.owner, .parameters = told});
    farewell.empty() ? remove(connection) : close(connection, farewell);
}

}  // namespace uroce::iwarp
