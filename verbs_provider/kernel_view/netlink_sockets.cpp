#include "verbs_provider/kernel_view/netlink_sockets.hpp"

#include <sys/syscall.h>

#include <cstring>
#include <deque>
#include <map>
#include <span>

#include "verbs_provider/boundary.hpp"
#include "verbs_provider/descriptor_identity.hpp"
#include "verbs_provider/fork_lock.hpp"
#include "verbs_provider/kernel_view/netlink.hpp"

namespace uroce::provider::netlink {

constinit std::array<std::atomic<bool>, 1 << 16> has_answers{};

namespace {

// They are read before whatever the kernel has queued. For poll's sake the kernel always has queued
// something: its own part, or else the acknowledgement of a request that does nothing.
struct Unread {
    FileIdentity socket;
    std::deque<std::string> datagrams;
    std::size_t acknowledgements = 0;
};

constexpr nlmsghdr do_nothing{sizeof(nlmsghdr), NLMSG_NOOP, NLM_F_REQUEST | NLM_F_ACK, 0x75726f63};

struct Sockets {
    std::mutex mutex;
    std::map<int, Unread> unread;
};

int option_of(int socket, int option) {
    int value = -1;
    socklen_t size = sizeof value;
    ::getsockopt(socket, SOL_SOCKET, option, &value, &size);
    return value;
}

// It binds the socket first, as sending would.
std::uint32_t port_of(int socket) {
    sockaddr_nl own{.nl_family = AF_NETLINK};
    socklen_t size = sizeof own;
    auto* address = reinterpret_cast<sockaddr*>(&own);
    if (::getsockname(socket, address, &size) == 0 && own.nl_pid == 0 &&
        ::bind(socket, address, size) == 0) {
        ::getsockname(socket, address, &size);
    }
    return own.nl_pid;
}

std::deque<std::string> datagrams_of(Answer answer, const Request& request, std::uint32_t port) {
    const bool is_list = request.is_dump() && answer.error == 0;
    if (answer.is_whole && is_list) {
        answer.messages.push_back(Message{NLMSG_DONE}.append(0));
    } else if (answer.is_whole &&
               (answer.error != 0 || (request.header.nlmsg_flags & NLM_F_ACK) != 0)) {
        answer.messages.push_back(
            Message{NLMSG_ERROR}.append(nlmsgerr{-answer.error, request.header}));
    }
    std::deque<std::string> datagrams;
    for (const auto& [type, body] : answer.messages) {
        const int flags = is_list ? NLM_F_MULTI : type == NLMSG_ERROR ? NLM_F_CAPPED : 0;
        const nlmsghdr header{static_cast<std::uint32_t>(NLMSG_LENGTH(body.size())), type,
                              static_cast<std::uint16_t>(flags), request.header.nlmsg_seq, port};
        datagrams.push_back(Message{}.append(header).body + body);
    }
    return datagrams;
}

std::optional<Answer> answer_to(const Request& request, int protocol) {
    if (protocol != NETLINK_ROUTE && protocol != NETLINK_RDMA) return std::nullopt;
    if (RDMA_NL_GET_CLIENT(request.header.nlmsg_type) == RDMA_NL_NLDEV)
        return answer_about_devices(request, protocol == NETLINK_RDMA);
    return protocol == NETLINK_ROUTE ? answer_about_routes(request) : std::nullopt;
}

// Returns whether the kernel must not hear of the request.
bool queue_answer(int socket, std::string_view bytes) {
    const auto header = read_as<nlmsghdr>(bytes);
    // A batch of requests is left to the kernel.
    if (header.nlmsg_len > bytes.size() ||
        read_as<nlmsghdr>(bytes.substr(header.nlmsg_len)).nlmsg_len != 0) {
        return false;
    }
    const Request request{header, bytes.substr(0, header.nlmsg_len).substr(sizeof header)};
    const std::optional<Answer> answer = answer_to(request, option_of(socket, SO_PROTOCOL));
    if (!answer || (!answer->is_whole && answer->messages.empty())) return false;
    const std::deque<std::string> datagrams = datagrams_of(*answer, request, port_of(socket));
    auto& sockets = process_wide<Sockets>();
    const std::lock_guard lock(sockets.mutex);
    Unread& unread = sockets.unread[socket];
    if (unread.socket != identity_of(socket)) unread = {identity_of(socket)};
    unread.datagrams.insert(unread.datagrams.end(), datagrams.begin(), datagrams.end());
    if (answer->is_whole &&
        ::syscall(SYS_sendto, socket, &do_nothing, sizeof do_nothing, 0, nullptr, 0) > 0) {
        ++unread.acknowledgements;
    }
    may_have_answers(socket) = true;
    return answer->is_whole;
}

// Unless something of the program's comes first.
bool drop_acknowledgement(int socket) {
    struct {
        nlmsghdr header;
        nlmsgerr about;
    } first{};
    const auto receive = [&](int flags) {
        return ::syscall(SYS_recvfrom, socket, &first, sizeof first, flags, nullptr, nullptr) > 0;
    };
    return receive(MSG_DONTWAIT | MSG_PEEK) && first.header.nlmsg_type == NLMSG_ERROR &&
           first.header.nlmsg_seq == do_nothing.nlmsg_seq && receive(MSG_DONTWAIT);
}

ssize_t copy_out(std::string_view datagram, msghdr& message, int flags) {
    std::size_t copied = 0;
    for (const iovec& part : std::span(message.msg_iov, message.msg_iovlen))
        copied += datagram.copy(static_cast<char*>(part.iov_base), part.iov_len, copied);
    if (message.msg_name != nullptr) {
        const sockaddr_nl kernel{.nl_family = AF_NETLINK};
        std::memcpy(message.msg_name, &kernel,
                    std::min<std::size_t>(message.msg_namelen, sizeof kernel));
        message.msg_namelen = sizeof kernel;
    }
    message.msg_controllen = 0;
    message.msg_flags = copied < datagram.size() ? MSG_TRUNC : 0;
    return static_cast<ssize_t>((flags & MSG_TRUNC) != 0 ? datagram.size() : copied);
}

}  // namespace

std::optional<ssize_t> take_request(int socket, const msghdr& message) {
    if (option_of(socket, SO_DOMAIN) != AF_NETLINK) return std::nullopt;
    std::optional<ssize_t> taken;
    attempt([&] {
        std::string bytes;
        for (const iovec& part : std::span(message.msg_iov, message.msg_iovlen))
            bytes.append(static_cast<const char*>(part.iov_base), part.iov_len);
        if (queue_answer(socket, bytes)) taken = static_cast<ssize_t>(bytes.size());
    });
    return taken;
}

// A socket may have been closed with its answers unread, and its number given to another.
std::optional<ssize_t> give_answer(int socket, msghdr& message, int flags) {
    may_have_answers(socket) = false;
    if (option_of(socket, SO_DOMAIN) != AF_NETLINK) return std::nullopt;
    auto& sockets = process_wide<Sockets>();
    const std::lock_guard lock(sockets.mutex);
    const auto found = sockets.unread.find(socket);
    if (found == sockets.unread.end() || found->second.socket != identity_of(socket))
        return std::nullopt;
    Unread& unread = found->second;
    std::optional<ssize_t> given;
    if (!unread.datagrams.empty()) {
        given = copy_out(unread.datagrams.front(), message, flags);
        if ((flags & MSG_PEEK) == 0) unread.datagrams.pop_front();
    }
    while (unread.datagrams.empty() && unread.acknowledgements != 0 && drop_acknowledgement(socket))
        --unread.acknowledgements;
    if (unread.datagrams.empty() && unread.acknowledgements == 0) {
        sockets.unread.erase(found);
    } else {
        may_have_answers(socket) = true;
    }
    return given;
}

}  // namespace uroce::provider::netlink
