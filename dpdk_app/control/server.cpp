#include "dpdk_app/control/server.hpp"

#include <spdlog/spdlog.h>

#include "common/os/clock.hpp"
#include "dpdk_app/clients/descriptor_checks.hpp"
#include "dpdk_app/clients/qp_records.hpp"
#include "dpdk_app/control/heirs.hpp"
#include "dpdk_app/control/listening_socket.hpp"
#include "dpdk_app/management/mad_service.hpp"
#include "host_abi/beacons.hpp"
#include "host_abi/link_news.hpp"

namespace uroce {
namespace {

using namespace std::chrono_literals;

constexpr Time time_before_leaving = 2s;
constexpr Time pause_without_descriptors = 100ms;

std::string other_version(const std::string& link, std::uint32_t callers) {
    return fmt::format(
        "link {} is uroce {} with interface version {}, but this program has interface version {}; "
        "run both from one installation of uroce",
        link, UROCE_VERSION, abi::version, callers);
}

UniqueFd file_holding(std::span<const std::byte> bytes) {
    SharedMemory memory = SharedMemory::create("uroce-report", bytes.size(), false);
    std::memcpy(memory.mapping.data(), bytes.data(), bytes.size());
    return std::move(memory.fd);
}

}  // namespace

Server::Server(Link& link, EventLoop& loop, std::string socket_path)
    : link_(link),
      accounts_(link.settings().leave_when_unused),
      nic_{loop, link.dataplane(), link.settings().group.has_value()},
      reporter_(link, [this] { return clients(); }),
      sysfs_(link.settings().name, link.describe()),
      counter_files_(loop, link.dataplane(), reporter_, sysfs_.port_folder()),
      telemetry_(loop, link, reporter_),
      socket_path_(std::move(socket_path)),
      listener_(loop, listen_at(socket_path_, link.settings().group), [this] { accept(); }),
      resume_listening_(loop, [this] { listener_.wait_for(EPOLLIN); }),
      leave_(loop, [this] { leave_unless_inherited(); }) {
    link_.on_port_change = [this](bool up) {
        using enum abi::AsyncEventType;
        sysfs_.update(link_.describe());
        for (Client* client : clients()) client->raise_port_event(up ? port_active : port_error);
    };
    link_.on_settings_change = [this](bool new_gids) {
        link_.cm().handle_link_change();
        if (MadService* mad = link_.mad()) mad->set_link(link_.describe());
        sysfs_.update(link_.describe());
        if (!new_gids) return;
        for (Client* client : clients()) client->raise_port_event(abi::AsyncEventType::gid_change);
    };
    link_.on_mad_node_closed = [this] { handle_users_changed(); };
    handle_users_changed();
    const PortKind port = link.settings().port.kind;
    if (port != PortKind::loopback && port != PortKind::cable)
        beacon_ = abi::light_beacon(socket_path_);
    abi::announce_link(abi::RuntimeDir());
}

Server::~Server() {
    ::unlink(socket_path_.c_str());
    link_.on_port_change = nullptr;
    link_.on_settings_change = nullptr;
    link_.on_mad_node_closed = nullptr;
}

// Connections with no device stay open, since `uroce link del` may be waiting for its own to end.
void Server::shut_down() {
    ::unlink(socket_path_.c_str());
    listener_.wait_for(0);
    resume_listening_.set(never);
    leave_.set(never);
    nic_.stopping = true;
    connections_.remove_if([](const Connection& it) { return it.client || it.cm; });
    for (Connection& connection : connections_) connection.socket->wait_for(0);
    if (MadService* mad = link_.mad()) mad->close_nodes();
    link_.pulse().stop();
    link_.cm().await_disconnections(nic_.loop);
}

void Server::accept() {
    try {
        UniqueFd socket(::accept4(listener_.fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
        if (!socket && (errno == EAGAIN || errno == ECONNABORTED)) return;
        if (!socket) throw_errno("accept a client");
        try {
            const Caller caller = accounts_.identify(socket.get());
            admit(std::move(socket), caller);
        } catch (const Error& error) {
            spdlog::debug("a connection was refused: {}", error.what());
        }
    } catch (const Error& error) {
        spdlog::warn("{}", error.what());
        listener_.wait_for(0);
        resume_listening_.set(monotonic_now() + pause_without_descriptors);
    }
}

void Server::admit(UniqueFd socket, const Caller& caller) {
    std::list<Connection> fresh;
    Connection& connection = fresh.emplace_back(*this, caller);
    connection.place = fresh.begin();
    connection.socket.emplace(nic_.loop, std::move(socket), [&] { serve(connection); });
    connections_.splice(connections_.end(), fresh);
}

void Server::serve(Connection& connection) {
    SocketMessage message;
    if (const int error = receive_message(connection.socket->fd(), message)) {
        if (error != EAGAIN) close(connection);
        return;
    }
    Exchange exchange(connection.socket->fd(), message);
    try {
        using namespace abi;
        if (exchange.header().version != version) {
            throw Error(EPROTO, other_version(link_.settings().name, exchange.header().version));
        }
        const bool served =
            (connection.client && connection.client->serve(exchange)) ||
            (connection.cm && connection.cm->serve(exchange)) ||
            connection.serve_diagnosis(exchange) ||
            exchange.dispatch<DescribeLink, FindWay, ReportLink, ListQps, HoldLink, StopLink,
                              OpenConnection, OpenDevice, OpenCm, OpenMad>(connection);
        if (!served) throw Error(EOPNOTSUPP);
    } catch (const Error& error) {
        exchange.refuse(error.number(), error.what());
    } catch (const std::bad_alloc&) {
        exchange.refuse(ENOMEM, "the link is out of memory" + suspect_limits(ENOMEM));
    }
    if (!connection.client) connection.lifeline.reset();
    if (!connection.client && !connection.cm) connection.process.reset();
    if (!exchange.delivered()) close(connection);
}

void Server::close(Connection& connection) {
    const bool was_open = connection.client || connection.cm;
    if (connection.client) spdlog::debug("process {} closed the device", connection.client->pid());
    connections_.erase(connection.place);
    if (was_open) handle_users_changed();
}

void Server::hold_for(UniqueFd pidfd, Charge charge) {
    std::list<Holder> fresh(1);
    fresh.front().charge = std::move(charge);
    fresh.front().process.emplace(nic_.loop, std::move(pidfd), [this, holder = fresh.begin()] {
        holders_.erase(holder);
        handle_users_changed();
    });
    holders_.splice(holders_.end(), fresh);
    handle_users_changed();
}

// A command's daemon or background job may open the device long after the command has ended. One
// of them is enough to stay for, and the search is made again when that one has gone.
void Server::leave_unless_inherited() {
    UniqueFd heir = find_heir(abi::HeirMark(link_.describe()));
    heir ? hold_for(std::move(heir), {}) : nic_.loop.stop();
}

void Server::handle_users_changed() {
    std::set<pid_t> processes;
    for (const Client* client : clients()) processes.insert(client->pid());
    link_.set_process_count(processes.size());
    if (!link_.settings().leave_when_unused) return;
    const MadService* mad = link_.mad();
    const bool has_sessions =
        link_.cm().ids().session_count() != 0 || (mad != nullptr && mad->has_open_nodes());
    leave_.set(processes.empty() && holders_.empty() && !has_sessions
                   ? monotonic_now() + time_before_leaving
                   : never);
}

std::vector<Client*> Server::clients() const {
    std::vector<Client*> open;
    for (const Connection& connection : connections_) {
        if (connection.client) open.push_back(connection.client.get());
    }
    return open;
}

Server::Connection::Connection(Server& owner, Caller peer)
    : server(owner), caller(std::move(peer)), for_socket(caller.charge(Resource::sockets)) {
    if (RoceDataplane* frames = owner.link_.frames()) diagnosis.emplace(*frames, caller);
}

bool Server::Connection::serve_diagnosis(Exchange& exchange) {
    if (diagnosis) return diagnosis->serve(exchange);
    using enum abi::Operation;
    const abi::Operation operation = exchange.header().operation;
    if (operation == start_capture)
        throw Error(EOPNOTSUPP,
                    "an iWARP link's packets are the kernel's; capture them with tcpdump");
    if (operation == set_faults || operation == query_faults)
        throw Error(EOPNOTSUPP,
                    "an iWARP link's packets are the kernel's; harm them with tc's netem");
    return false;
}

void Server::Connection::watch_process(Exchange& exchange) {
    process.emplace(server.nic_.loop, checked_pidfd(exchange.take_fd(0)),
                    [this] { server.close(*this); });
}

std::vector<Client*> Server::Connection::visible_clients() const {
    std::vector<Client*> visible = server.clients();
    std::erase_if(visible, [this](const Client* other) {
        return caller.is_guest() && other->caller().identity.user != caller.identity.user;
    });
    return visible;
}

abi::LinkInfo Server::Connection::answer(const abi::DescribeLink& /*request*/,
                                         Exchange& /*exchange*/) {
    return server.link_.describe();
}

abi::Way Server::Connection::answer(const abi::FindWay& request, Exchange& /*exchange*/) {
    return server.link_.way_to(request.destination);
}

abi::Nothing Server::Connection::answer(const abi::ReportLink& request, Exchange& exchange) {
    const std::string json = server.reporter_.json(
        request.omit_clients != 0 ? std::vector<Client*>{} : visible_clients());
    exchange.attach(file_holding(std::as_bytes(std::span(json))));
    return {};
}

abi::QpCount Server::Connection::answer(const abi::ListQps& request, Exchange& exchange) {
    const std::vector<abi::QpRecord> qps = list_qps(server.nic_.cores, visible_clients(), request);
    if (!qps.empty()) exchange.attach(file_holding(std::as_bytes(std::span(qps))));
    return {static_cast<std::uint32_t>(qps.size())};
}

abi::Nothing Server::Connection::answer(const abi::HoldLink& /*request*/, Exchange& exchange) {
    server.hold_for(checked_pidfd(exchange.take_fd(0)), caller.charge(Resource::descriptors));
    return {};
}

abi::Nothing Server::Connection::answer(const abi::StopLink& /*request*/, Exchange& /*exchange*/) {
    caller.insist_on_owner("stop it");
    server.nic_.loop.stop();
    return {};
}

// Whoever asks holds this connection, and so gains no right by having another like it.
abi::Nothing Server::Connection::answer(const abi::OpenConnection& request, Exchange& exchange) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
        throw_errno("make a connection");
    UniqueFd ours(ends[0]);
    exchange.attach(UniqueFd(ends[1]));
    ::fcntl(ours.get(), F_SETFL, O_NONBLOCK);
    // Nothing proves which process a child is, so it is like one in another PID namespace.
    server.admit(std::move(ours), request.for_forked_child != 0
                                      ? server.accounts_.caller_for(caller.identity.user, 0)
                                      : caller);
    return {};
}

abi::LinkInfo Server::Connection::answer(const abi::OpenDevice& /*request*/, Exchange& exchange) {
    if (client || cm) throw Error(EALREADY);
    watch_process(exchange);
    lifeline.emplace(server.nic_.loop, checked_lifeline(exchange.take_fd(2)), [this] {
        if (!client->serve_lifeline(lifeline->fd())) server.close(*this);
    });
    client = std::make_unique<Client>(server.nic_, caller, exchange);
    exchange.attach(server.link_.pulse().fd());
    spdlog::debug("process {} opened the device", caller.pid());
    server.handle_users_changed();
    return server.link_.describe();
}

abi::Nothing Server::Connection::answer(const abi::OpenCm& /*request*/, Exchange& exchange) {
    if (client || cm) throw Error(EALREADY);
    watch_process(exchange);
    cm.emplace(server.link_.cm(), caller);
    server.handle_users_changed();
    return {};
}

abi::Nothing Server::Connection::answer(const abi::OpenMad& /*request*/, Exchange& exchange) {
    MadService* mad = server.link_.mad();
    if (mad == nullptr)
        throw Error(EOPNOTSUPP, "iWARP has no management datagrams; use a RoCE link");
    exchange.attach(mad->open_node(caller));
    server.handle_users_changed();
    return {};
}

}  // namespace uroce
