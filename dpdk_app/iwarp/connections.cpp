// Ports, and what the two ends of a connection have in common: its opening and its closing.
#include "dpdk_app/iwarp/connections.hpp"

#include <sys/socket.h>

#include "common/os/clock.hpp"
#include "common/os/errors.hpp"

namespace uroce::iwarp {
namespace {

using namespace std::chrono_literals;
using abi::CmEventType;

// How long a peer has to read the last bytes and close its end.
constexpr Time longest_closing = 30s;
constexpr std::size_t bytes_drained_at_once = 1 << 20;

constexpr std::array<Time, 4> pauses_before_nudges{10ms, 100ms, 1s, 4s};
// siw refuses a reply if it finds more bytes behind it.
constexpr Time pause_before_speaking_first = 200ms;

Time first_nudge_for(const Terms& terms) {
    if (terms.start == Terms::Start::after_peer) return never;
    return monotonic_now() +
           (terms.awaits_peer() ? pause_before_speaking_first : pauses_before_nudges.front());
}

}  // namespace

Connections::Connections(Setup setup, cm::ConnectorUser& user, const abi::LinkInfo& link,
                         TcpDataplane& dataplane, EventLoop& loop)
    : setup_(std::move(setup)),
      user_(user),
      link_(link),
      dataplane_(dataplane),
      loop_(loop),
      timeout_(loop, [this] { handle_timeouts(); }),
      end_of_pause_(loop, [this] { resume_listening(); }) {
    dataplane_.on_ending = [this](Ending ending) { handle_ending(std::move(ending)); };
}

NamedCounters Connections::counters() const {
    return {{"cm_connections_established", established_},
            {"cm_rejects_sent", rejects_sent_},
            {"cm_timeouts", timeouts_},
            {"cm_requests_dropped", requests_dropped_},
            {"cm_malformed", malformed_}};
}

// Ids of other port spaces can be bound, since a wildcard is bound on every link, but get no
// socket.
int Connections::bind(const cm::PortClaim& claim) {
    if (claim.space != abi::CmPortSpace::tcp) return 0;
    const Caller& caller = setup_.caller_of(claim.session);
    // The link's privilege is not its guests'.
    if (caller.is_guest() && claim.address.port < IPPORT_RESERVED) return EACCES;
    try {
        Charge charge = caller.charge(Resource::descriptors);
        UniqueFd socket =
            bound_socket(setup_.interface, claim.address, claim.options, claim.any_port);
        Port& port = ports_[claim.owner];
        port.account = caller.account;
        port.charge = std::move(charge);
        port.bound = std::move(socket);
        return 0;
    } catch (const Error& error) {
        return error.number();
    }
}

void Connections::unbind(abi::Handle owner) {
    const auto found = ports_.find(owner);
    if (found == ports_.end()) return;
    const auto& strangers = found->second.strangers;
    while (!strangers.empty()) remove(connections_.at(strangers.begin()->second));
    ports_.erase(found);
}

bool Connections::belongs_to(cm::ConnectionId id, abi::Handle owner) const {
    const auto found = connections_.find(id);
    return found != connections_.end() && found->second.owner == owner;
}

// The link itself takes a QP beyond INIT, so for later states there is nothing to set. A client
// that was written for RoCE goes through the states once it is connected, and then stays in RTS.
std::optional<abi::CmQpChange> Connections::qp_change(cm::ConnectionId id, abi::QpState state,
                                                      abi::QpType /*type*/,
                                                      const abi::CmOptions& /*options*/) const {
    using namespace abi;
    CmQpChange change{qp_mask::port, {.state = state, .port = 1}};
    if (state == QpState::rts) return change;
    if (state != QpState::init && state != QpState::rtr) return std::nullopt;
    const bool is_open = id != 0 && connections_.at(id).state == State::open;
    change.mask |= is_open ? qp_mask::access : qp_mask::state | qp_mask::access;
    change.attributes.access = all_remote_access;
    return change;
}

Connections::Connection& Connections::add(State state, Charge charge) {
    do {
        ++last_id_;
    } while (last_id_ == 0 || connections_.contains(last_id_));
    Connection& connection = connections_[last_id_];
    connection.id = last_id_;
    connection.state = state;
    connection.charge = std::move(charge);
    connection.began_at = monotonic_now();
    return connection;
}

void Connections::remove(Connection& connection) {
    forget_stranger(connection);
    deadlines_.erase({connection.deadline, connection.id});
    connections_.erase(cm::ConnectionId{connection.id});
}

void Connections::watch(Connection& connection, UniqueFd socket, std::uint32_t events) {
    connection.socket.emplace(
        loop_, std::move(socket), [this, &connection] { handle_event(connection); }, events);
}

void Connections::enter(Connection& connection, State state, Time deadline) {
    connection.state = state;
    deadlines_.erase({std::exchange(connection.deadline, deadline), connection.id});
    if (deadline == never) return;
    deadlines_.emplace(deadline, connection.id);
    if (deadlines_.begin()->first == deadline) timeout_.set(deadline);
}

void Connections::handle_event(Connection& connection) {
    switch (connection.state) {
        case State::awaiting_request:
            return read_request(connection);
        case State::awaiting_listener:
            return remove(connection);
        case State::awaiting_program:
            connection.socket.reset();
            return enter(connection, State::abandoned, never);
        case State::dialling:
            return send_request(connection);
        case State::awaiting_reply:
            return read_reply(connection);
        case State::closing:
        case State::draining:
            return go_on_closing(connection);
        default:
            return;
    }
}

void Connections::handle_timeouts() {
    const Time now = monotonic_now();
    while (!deadlines_.empty() && deadlines_.begin()->first <= now)
        handle_timeout(connections_.at(deadlines_.begin()->second));
    timeout_.set(deadlines_.empty() ? never : deadlines_.begin()->first);
}

void Connections::handle_timeout(Connection& connection) {
    if (connection.state == State::awaiting_listener) return offer(connection);
    if (connection.state == State::open) return nudge(connection);
    if (connection.state == State::awaiting_redial) {
        if (const int error = dial(connection)) fail(connection, error);
        return;
    }
    ++timeouts_;
    connection.owner != 0 ? fail(connection, ETIMEDOUT) : remove(connection);
}

bool Connections::choose_qp(Connection& connection, std::uint32_t number) const {
    const QueuePair* qp = dataplane_.registry().find_qp(Qpn{number});
    if (qp == nullptr) return false;
    connection.qp = qp->number;
    connection.qp_serial = qp->serial;
    connection.core = qp->core;
    bool is_free = false;
    dataplane_.call(only_core(qp->core), [&] { is_free = Engine::can_connect(*qp); });
    return is_free;
}

// Gives the socket to the QP's core, after any reply. On failure it has been closed or kept.
int Connections::open(Connection& connection, const Terms& terms, const Greeting* reply,
                      abi::CmParameters told) {
    QueuePair* qp = dataplane_.registry().find_qp(connection.qp);
    if (qp == nullptr || qp->serial != connection.qp_serial) return EINVAL;
    int error = 0;
    try {
        const StreamSetup setup{terms, connection.own, connection.peer,
                                segment_bytes_of(connection.socket->fd())};
        dataplane_.call_worker(connection.core, [&](Worker& worker) {
            if (!Engine::can_connect(*qp)) throw Error(EINVAL);
            if (reply != nullptr && !send_greeting(connection.socket->fd(), *reply))
                throw Error(peer_has_left);
            worker.open(connection.id, connection.socket->release(), *qp, setup);
        });
    } catch (const Error& failure) {
        error = failure.number();
    }
    if (connection.socket->fd() < 0) connection.socket.reset();
    if (error != 0) return error;
    ++established_;
    enter(connection, State::open, first_nudge_for(terms));
    // Linux reports the depths of an established iWARP connection as the peer sees them.
    told.initiator_depth = terms.inbound_reads;
    told.responder_resources = terms.outbound_reads;
    user_.raise({.type = CmEventType::established, .id = connection.owner, .parameters = told});
    return 0;
}

void Connections::nudge(Connection& connection) {
    bool is_unheard = false;
    dataplane_.call_worker(connection.core,
                           [&](Worker& worker) { is_unheard = worker.nudge(connection.id); });
    const bool goes_on = is_unheard && ++connection.nudges < pauses_before_nudges.size();
    enter(connection, State::open,
          goes_on ? monotonic_now() + pauses_before_nudges[connection.nudges] : never);
}

void Connections::disconnect(cm::ConnectionId id, Time /*now*/) {
    const Connection& connection = connections_.at(id);
    if (connection.state == State::open)
        dataplane_.call_worker(connection.core, [id](Worker& worker) { worker.close(id); });
}

void Connections::release(cm::ConnectionId id, Time now) {
    Connection& connection = connections_.at(id);
    connection.owner = 0;
    if (connection.state == State::awaiting_program) return turn_away(connection);
    connection.state == State::open ? disconnect(id, now) : remove(connection);
}

void Connections::handle_ending(Ending ending) {
    Connection& connection = connections_.at(ending.connection);
    if (connection.owner != 0)
        user_.raise({.type = CmEventType::disconnected, .id = connection.owner});
    connection.unsent = std::move(ending.unsent);
    try {
        watch(connection, std::move(ending.socket), EPOLLIN);
    } catch (const Error&) {
        return remove(connection);
    }
    close(connection);
}

// Closing a socket with bytes unread would reset it, and the peer could lose what was sent last.
void Connections::close(Connection& connection, Bytes farewell) {
    connection.owner = 0;
    if (!connection.socket) return remove(connection);
    connection.unsent.append(farewell);
    connection.socket->wait_for(EPOLLIN | EPOLLOUT);
    enter(connection, State::closing, monotonic_now() + longest_closing);
    go_on_closing(connection);
}

void Connections::go_on_closing(Connection& connection) {
    const int socket = connection.socket->fd();
    const ssize_t drained = ::recv(socket, nullptr, bytes_drained_at_once, MSG_TRUNC);
    const bool peer_has_closed = drained == 0 || (drained < 0 && errno != EAGAIN);
    if (connection.state == State::closing) {
        const Unsent::Progress progress = connection.unsent.send(socket);
        if (progress == Unsent::Progress::blocked) {
            if (peer_has_closed) connection.socket->wait_for(EPOLLOUT);
            return;
        }
        ::shutdown(socket, SHUT_WR);
        connection.state = State::draining;
        connection.socket->wait_for(EPOLLIN);
    }
    if (peer_has_closed) remove(connection);
}

}  // namespace uroce::iwarp
