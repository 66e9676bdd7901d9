#include "dpdk_app/management/mad_socket.hpp"

#include <poll.h>

#include "common/os/errors.hpp"

namespace uroce {

MadSocket::MadSocket(EventLoop& loop, UniqueFd socket, EventLoop::Handler on_ready)
    : watch_(
          loop, std::move(socket),
          [this, on_ready = std::move(on_ready)] {
              send_backlog();
              on_ready();
          },
          events()) {
    // With an offset, each peek goes on from the one before.
    const int offset = 0;
    if (::fcntl(watch_.fd(), F_SETFL, O_NONBLOCK) != 0 ||
        ::setsockopt(watch_.fd(), SOL_SOCKET, SO_PEEK_OFF, &offset, sizeof offset) != 0) {
        throw_errno("make a socket for management datagrams");
    }
}

// The held message keeps the socket readable, so only changes tell anything.
std::uint32_t MadSocket::events() const {
    return EPOLLET | EPOLLIN | (backlog_.empty() ? 0 : std::uint32_t{EPOLLOUT});
}

// If the program closes with records unread, one call gives ECONNRESET ahead of what it wrote.
int MadSocket::receive(SocketMessage& message) {
    iovec part{message.bytes.data(), message.bytes.size()};
    msghdr header{.msg_iov = &part, .msg_iovlen = 1};
    ssize_t size = ::recvmsg(watch_.fd(), &header, MSG_PEEK);
    if (size < 0 && errno == ECONNRESET) size = ::recvmsg(watch_.fd(), &header, MSG_PEEK);
    if (size < 0) return errno;
    if (size == 0 && is_hung_up()) return ECONNRESET;
    if (holds_message_) discard_first();
    message.size = static_cast<std::size_t>(size);
    message.fds.clear();
    message.fds_lost = false;
    // One with descriptors cannot be held: the program's own end might be among them, and would
    // never close. Of a long one, the next peek would give the rest.
    holds_message_ = size != 0 && (header.msg_flags & (MSG_CTRUNC | MSG_TRUNC)) == 0;
    if (!holds_message_ && receive_message(watch_.fd(), message) == ECONNRESET && size != 0)
        receive_message(watch_.fd(), message);
    return 0;
}

bool MadSocket::is_hung_up() const {
    pollfd watched{watch_.fd(), POLLRDHUP, 0};
    return ::poll(&watched, 1, 0) != 0;
}

void MadSocket::discard_first() {
    while (::recv(watch_.fd(), nullptr, 0, 0) < 0 && errno == ECONNRESET) {
    }
}

bool MadSocket::send(std::span<const std::byte> record) {
    if (backlog_.size() == max_unread_records) return false;
    if (backlog_.empty() && send_message(watch_.fd(), record, {}) == 0) return true;
    backlog_.emplace_back(record.begin(), record.end());
    if (backlog_.size() == 1) look_again();
    return true;
}

void MadSocket::send_backlog() {
    if (backlog_.empty()) return;
    while (!backlog_.empty() && send_message(watch_.fd(), backlog_.front(), {}) == 0)
        backlog_.pop_front();
    if (backlog_.empty()) look_again();
}

}  // namespace uroce
