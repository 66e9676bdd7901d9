// The passive side: listeners, the strangers who connect to them, and the answers to requests.
#include <sys/socket.h>

#include "common/os/clock.hpp"
#include "common/os/errors.hpp"
#include "dpdk_app/iwarp/connections.hpp"
#include "verbs_core/cm/port_table.hpp"

namespace uroce::iwarp {
namespace {

using namespace std::chrono_literals;

// A stranger has connected, and no program has heard of it yet. Further ones wait in the kernel.
constexpr std::size_t max_strangers_per_listener = 128;
constexpr Time longest_stay = 10s;  // as on siw
// A silent stranger gives up its place to a newcomer after this long.
constexpr Time shortest_stay = 50ms;
constexpr Time retry_interval = 10ms;

}  // namespace

int Connections::listen(abi::Handle owner, const abi::CmOptions& options) {
    const auto found = ports_.find(owner);
    if (found == ports_.end() || found->second.listening) return 0;
    Port& port = found->second;
    set_traffic_class(port.bound, options.traffic_class);
    if (::listen(port.bound.get(), SOMAXCONN) != 0) return errno;
    port.listening.emplace(loop_, std::move(port.bound), [this, owner] { take_stranger(owner); });
    return 0;
}

void Connections::take_stranger(abi::Handle listener) {
    Port& port = ports_.at(listener);
    try {
        if (port.strangers.size() == max_strangers_per_listener && !drop_silent_stranger(port))
            throw Error(EAGAIN);
        Charge charge(port.account, Resource::descriptors, 1);
        UniqueFd socket(
            ::accept4(port.listening->fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
        if (!socket) throw Error(errno);
        Connection& connection = add(State::awaiting_request, std::move(charge));
        connection.listener = listener;
        port.strangers.emplace(connection.began_at, connection.id);
        connection.own = own_address_of(socket.get());
        connection.peer = peer_address_of(socket.get());
        connection.reader.emplace(Greeting::Kind::request);
        enter(connection, State::awaiting_request, connection.began_at + longest_stay);
        watch(connection, std::move(socket), EPOLLIN);
        read_request(connection);
    } catch (const Error& error) {
        if (error.number() == ENOMEM || error.number() == EMFILE) drop_silent_stranger(port);
        port.listening->wait_for(0);
        if (paused_listeners_.empty()) end_of_pause_.set(monotonic_now() + retry_interval);
        paused_listeners_.push_back(listener);
    }
}

bool Connections::drop_silent_stranger(const Port& port) {
    const Time latest = monotonic_now() - shortest_stay;
    for (const auto& [began_at, id] : port.strangers) {
        if (began_at > latest) break;
        if (connections_.at(id).state == State::awaiting_listener) continue;
        ++requests_dropped_;
        remove(connections_.at(id));
        return true;
    }
    return false;
}

void Connections::resume_listening() {
    for (const abi::Handle listener : std::exchange(paused_listeners_, {})) {
        const auto found = ports_.find(listener);
        if (found != ports_.end() && found->second.listening)
            found->second.listening->wait_for(EPOLLIN);
    }
}

void Connections::read_request(Connection& connection) {
    const int error = read_greeting(connection.socket->fd(), *connection.reader);
    if (error == EAGAIN) return;
    if (error != 0 || !connection.reader->greeting()) {
        if (error == 0) ++malformed_;
        return remove(connection);
    }
    connection.request = *connection.reader->greeting();
    connection.reader.reset();
    connection.socket->wait_for(EPOLLRDHUP);
    is_within_limits(connection.request) ? offer(connection) : turn_away(connection);
}

void Connections::offer(Connection& connection) {
    using Verdict = cm::Admission::Verdict;
    const std::span<const LinkAddress> addresses = link_.gid_table();
    const auto own = std::ranges::find(addresses, connection.own.ip, &LinkAddress::gid);
    if (own == addresses.end()) return turn_away(connection);
    const cm::Admission admission = user_.admit({
        .connection = connection.id,
        .type = abi::QpType::rc,
        .service = cm::service_id(abi::CmPortSpace::tcp, connection.own.port),
        .peer_port = connection.peer.port,
        .path = {.destination = connection.peer.ip,
                 .source_index = static_cast<std::uint8_t>(own - addresses.begin())},
        .path_mtu_bytes = link_.max_path_mtu_bytes,
        .parameters = offer_in(connection.request),
    });
    if (admission.verdict == Verdict::admitted) {
        forget_stranger(connection);
        connection.owner = admission.owner;
        return enter(connection, State::awaiting_program, never);
    }
    const Time now = monotonic_now();
    if (admission.verdict != Verdict::busy || now >= connection.began_at + longest_stay)
        return turn_away(connection);
    enter(connection, State::awaiting_listener, now + retry_interval);
}

void Connections::forget_stranger(Connection& connection) {
    if (const abi::Handle listener = std::exchange(connection.listener, 0))
        ports_.at(listener).strangers.erase({connection.began_at, connection.id});
}

// A stranger stays one while it closes, so the listener's limit covers it.
void Connections::turn_away(Connection& connection, const abi::CmParameters& parameters) {
    ++rejects_sent_;
    close(connection, rejection_of(connection.request, parameters).encode());
}

int Connections::accept(cm::ConnectionId id, const abi::CmParameters& parameters, Time /*now*/) {
    Connection& connection = connections_.at(id);
    if (connection.state == State::abandoned) return peer_has_left;
    // rdma_establish names no QP. It has nothing left to do, since MPA has no third message.
    if (connection.state == State::open && parameters.qpn == 0) return 0;
    if (connection.state != State::awaiting_program || !choose_qp(connection, parameters.qpn))
        return EINVAL;
    const auto [reply, terms] = iwarp::accept(connection.request, parameters, setup_.wants_crc);
    const int error = open(connection, terms, &reply, {});
    if (error != 0 && !connection.socket) enter(connection, State::abandoned, never);
    return error;
}

int Connections::reject(cm::ConnectionId id, std::uint16_t /*reason*/,
                        const abi::CmParameters& parameters, Time /*now*/) {
    Connection& connection = connections_.at(id);
    if (connection.state == State::abandoned) return peer_has_left;
    if (connection.state != State::awaiting_program) return EINVAL;
    turn_away(connection, parameters);
    return 0;
}

}  // namespace uroce::iwarp
