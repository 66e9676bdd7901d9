// The C library's functions through which programs talk netlink.
#include "verbs_provider/kernel_view/netlink_sockets.hpp"
#include "verbs_provider/kernel_view/next.hpp"
#include "verbs_provider/kernel_view/shown_links.hpp"

namespace uroce::provider {
namespace {

std::optional<ssize_t> sent(int socket, const void* bytes, std::size_t size) {
    if (!netlink::may_concern_links(bytes, size)) return std::nullopt;
    iovec whole{const_cast<void*>(bytes), size};
    return netlink::take_request(socket, {.msg_iov = &whole, .msg_iovlen = 1});
}

std::optional<ssize_t> received(int socket, void* bytes, std::size_t size, int flags,
                                sockaddr* from = nullptr, socklen_t* from_size = nullptr) {
    if (!netlink::may_have_answers(socket)) return std::nullopt;
    iovec whole{bytes, size};
    msghdr message{from, from != nullptr ? *from_size : 0, &whole, 1};
    const std::optional<ssize_t> given = netlink::give_answer(socket, message, flags);
    if (given && from != nullptr) *from_size = message.msg_namelen;
    return given;
}

}  // namespace

// A kernel without RDMA lends a routing socket, which refuses each request that we leave to it.
UROCE_INTERPOSE(int, socket, int domain, int type, int protocol) {
    const int fd = UROCE_NEXT(socket)(domain, type, protocol);
    const bool lacks_rdma =
        fd < 0 && errno == EPROTONOSUPPORT && domain == AF_NETLINK && protocol == NETLINK_RDMA;
    if (!lacks_rdma || shown_links().empty()) return fd;
    return UROCE_NEXT(socket)(domain, type, NETLINK_ROUTE);
}

UROCE_INTERPOSE(ssize_t, send, int fd, const void* bytes, std::size_t size, int flags) {
    const auto ours = sent(fd, bytes, size);
    return ours ? *ours : UROCE_NEXT(send)(fd, bytes, size, flags);
}

UROCE_INTERPOSE(ssize_t, sendto, int fd, const void* bytes, std::size_t size, int flags,
                const sockaddr* to, socklen_t to_size) {
    const auto ours = sent(fd, bytes, size);
    return ours ? *ours : UROCE_NEXT(sendto)(fd, bytes, size, flags, to, to_size);
}

UROCE_INTERPOSE(ssize_t, sendmsg, int fd, const msghdr* message, int flags) {
    if (message != nullptr && message->msg_iovlen != 0 && message->msg_iov != nullptr &&
        netlink::may_concern_links(message->msg_iov->iov_base, message->msg_iov->iov_len)) {
        if (const auto ours = netlink::take_request(fd, *message)) return *ours;
    }
    return UROCE_NEXT(sendmsg)(fd, message, flags);
}

UROCE_INTERPOSE(ssize_t, recv, int fd, void* bytes, std::size_t size, int flags) {
    const auto ours = received(fd, bytes, size, flags);
    return ours ? *ours : UROCE_NEXT(recv)(fd, bytes, size, flags);
}

UROCE_INTERPOSE(ssize_t, __recv_chk, int fd, void* bytes, std::size_t size, std::size_t room,
                int flags) {
    const auto ours = size <= room ? received(fd, bytes, size, flags) : std::nullopt;
    return ours
               ? *ours
               : UROCE_NEXT_AS(decltype(&our___recv_chk), __recv_chk)(fd, bytes, size, room, flags);
}

UROCE_INTERPOSE(ssize_t, recvfrom, int fd, void* bytes, std::size_t size, int flags, sockaddr* from,
                socklen_t* from_size) {
    const auto ours = received(fd, bytes, size, flags, from, from_size);
    return ours ? *ours : UROCE_NEXT(recvfrom)(fd, bytes, size, flags, from, from_size);
}

UROCE_INTERPOSE(ssize_t, __recvfrom_chk, int fd, void* bytes, std::size_t size, std::size_t room,
                int flags, sockaddr* from, socklen_t* from_size) {
    const auto ours =
        size <= room ? received(fd, bytes, size, flags, from, from_size) : std::nullopt;
    return ours ? *ours
                : UROCE_NEXT_AS(decltype(&our___recvfrom_chk), __recvfrom_chk)(
                      fd, bytes, size, room, flags, from, from_size);
}

UROCE_INTERPOSE(ssize_t, recvmsg, int fd, msghdr* message, int flags) {
    if (netlink::may_have_answers(fd)) {
        if (const auto ours = netlink::give_answer(fd, *message, flags)) return *ours;
    }
    return UROCE_NEXT(recvmsg)(fd, message, flags);
}

}  // namespace uroce::provider
