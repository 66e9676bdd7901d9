#include "dpdk_app/management/mad_service.hpp"

#include <spdlog/spdlog.h>

#include "common/os/clock.hpp"
#include "common/os/entropy.hpp"
#include "dpdk_app/clients/descriptor_checks.hpp"

namespace uroce {
namespace {

constexpr unsigned messages_per_turn = 32;
constexpr unsigned refusals_logged_per_node = 3;

// The most that a node's unread records and awaited requests can take, with their containers.
constexpr std::uint64_t bytes_per_node =
    (MadSocket::max_unread_records + std::uint64_t{2} * abi::max_awaited_mads) * 400;

// The program made this socket, and can make it block.
void reply(const UniqueFd& socket, int error, std::span<const std::byte> body) {
    abi::ReplyHeader header{0, error, 0};
    std::array<iovec, 2> parts{
        {{&header, sizeof header}, {const_cast<std::byte*>(body.data()), body.size()}}};
    const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    ::sendmsg(socket.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace

MadService::MadService(ManagementQp& qp, const abi::LinkInfo& link, EventLoop& loop,
                       std::function<void()> on_close)
    : qp_(qp),
      loop_(loop),
      on_close_(std::move(on_close)),
      agents_(link, Randomness(0, unguessable_number)),
      timeout_(loop, [this] {
          agents_.handle_timeout(monotonic_now());
          flush();
      }) {
    qp_.agents = [this](std::span<const ManagementDatagram> arrived) {
        for (const ManagementDatagram& datagram : arrived) agents_.handle(datagram);
        flush();
    };
}

MadService::~MadService() {
    qp_.agents = nullptr;
}

UniqueFd MadService::open_node(const Caller& caller) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
        throw_errno("make a socket for management datagrams");
    UniqueFd theirs(ends[1]);
    OpenNode& node = nodes_.emplace_back(*this, caller, UniqueFd(ends[0]));
    node.place = std::prev(nodes_.end());
    return theirs;
}

void MadService::serve(OpenNode& node) {
    const bool is_open = node.serve();
    if (!is_open) nodes_.erase(node.place);
    flush();
    if (!is_open) on_close_();
}

void MadService::flush() {
    qp_.send(agents_.outbox);
    timeout_.set(agents_.next_deadline());
}

MadService::OpenNode::OpenNode(MadService& service, const Caller& caller, UniqueFd socket)
    : service_(service),
      pid_(caller.pid()),
      for_socket_(caller.charge(Resource::sockets)),
      for_records_(caller.charge(Resource::ring_bytes, bytes_per_node)),
      socket_(service.loop_, std::move(socket), [this] { service_.serve(*this); }) {}

bool MadService::OpenNode::serve() {
    SocketMessage message;
    for (unsigned served = 0; served < messages_per_turn; ++served) {
        if (const int error = socket_.receive(message)) return error == EAGAIN;
        if (!message.fds.empty()) {
            answer(message);
        } else if (message.size != abi::mad_filler_bytes && !message.fds_lost) {
            service_.agents_.post(*this, std::span(message.bytes).first(message.size),
                                  monotonic_now());
        }
    }
    socket_.look_again();
    return true;
}

void MadService::OpenNode::explain(const char* refusal) {
    if (refusals_logged_ == refusals_logged_per_node) return;
    ++refusals_logged_;
    spdlog::warn("a management datagram of process {} was not sent: {}", pid_, refusal);
}

void MadService::OpenNode::answer(SocketMessage& command) {
    UniqueFd asker;
    try {
        asker = checked_lifeline(std::move(command.fds.front()));
        abi::MadCommand copy{};
        if (command.size != sizeof copy) throw Error(EPROTO);
        std::memcpy(&copy, command.bytes.data(), sizeof copy);
        reply(asker, 0, bytes_of(obey(copy)));
    } catch (const Error& error) {
        if (asker)
            reply(asker, error.number(), std::as_bytes(std::span(std::string_view(error.what()))));
    }
}

abi::MadAgent MadService::OpenNode::obey(const abi::MadCommand& command) {
    using enum abi::MadCommand::Kind;
    switch (command.kind) {
        case enable_pkey_index:
            has_pkey_index_ = true;
            return {};
        case register_agent:
            has_pkey_index_ |= command.registration.implies_pkey_index != 0;
            if (has_pkey_index_) return {service_.agents_.add(*this, command.registration)};
            throw Error(EOPNOTSUPP,
                        "records with no P_Key index are not supported; ask for "
                        "IB_USER_MAD_ENABLE_PKEY first, as libibumad does");
        case unregister_agent:
            service_.agents_.remove(*this, command.agent);
            return {};
    }
    throw Error(EPROTO);
}

}  // namespace uroce
