// Messages with descriptors attached, over SOCK_SEQPACKET sockets that have a path.
#pragma once

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "common/os/unique_fd.hpp"

namespace uroce {

inline constexpr std::size_t max_socket_message_bytes = 4096;
inline constexpr std::size_t max_message_fds = 16;

struct SocketMessage {
    std::array<std::byte, max_socket_message_bytes> bytes;
    std::size_t size = 0;
    std::vector<UniqueFd> fds;
    bool fds_lost = false;  // the receiver is out of descriptors
};

template <typename T>
std::span<const std::byte> bytes_of(const T& value) {
    return std::as_bytes(std::span(&value, 1));
}

// Returns an errno, or 0.
inline int send_message(int socket, std::span<const std::byte> head,
                        std::span<const std::byte> body, std::span<const int> fds = {}) {
    if (fds.size() > max_message_fds) return EINVAL;
    std::array<iovec, 2> parts{{{const_cast<std::byte*>(head.data()), head.size()},
                                {const_cast<std::byte*>(body.data()), body.size()}}};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(max_message_fds * sizeof(int))> control{};
    msghdr header{};
    header.msg_iov = parts.data();
    header.msg_iovlen = parts.size();
    if (!fds.empty()) {
        header.msg_control = control.data();
        header.msg_controllen = CMSG_SPACE(fds.size_bytes());
        auto* rights = reinterpret_cast<cmsghdr*>(control.data());
        rights->cmsg_len = CMSG_LEN(fds.size_bytes());
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        std::memcpy(CMSG_DATA(rights), fds.data(), fds.size_bytes());
    }
    while (::sendmsg(socket, &header, MSG_NOSIGNAL) < 0) {
        if (errno != EINTR) return errno;
    }
    return 0;
}

// Returns an errno, or 0. The peer's departure is ECONNRESET.
inline int receive_message(int socket, SocketMessage& message) {
    iovec part{message.bytes.data(), message.bytes.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(max_message_fds * sizeof(int))> control{};
    msghdr header{};
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
    ssize_t size = 0;
    while ((size = ::recvmsg(socket, &header, MSG_CMSG_CLOEXEC)) < 0) {
        if (errno != EINTR) return errno;
    }
    message.size = static_cast<std::size_t>(size);
    message.fds_lost = (header.msg_flags & MSG_CTRUNC) != 0;
    message.fds.clear();
    const cmsghdr* rights = CMSG_FIRSTHDR(&header);
    if (rights != nullptr && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
        for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
            int fd = -1;
            std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
            if (!message.fds.emplace_back(fd)) message.fds_lost = true;
        }
    }
    if ((header.msg_flags & MSG_TRUNC) != 0) return EMSGSIZE;
    return size == 0 ? ECONNRESET : 0;
}

// Makes a socket and applies bind or connect to it. Empty, with errno set, on failure.
inline UniqueFd socket_at(const std::string& path, int (*attach)(int, const sockaddr*, socklen_t),
                          int flags = 0) {
    sockaddr_un address{};
    address.sun_family = AF_UNIX;
    std::string name = path;
    UniqueFd folder;
    // sun_path is short, so a deep folder is named through a descriptor. /proc/self lists none
    // once the main thread has exited.
    if (const auto slash = path.rfind('/');
        path.size() >= sizeof address.sun_path && slash != std::string::npos) {
        folder =
            UniqueFd(::open(path.substr(0, slash + 1).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
        if (!folder) return {};
        name = "/proc/thread-self/fd/" + std::to_string(folder.get()) + path.substr(slash);
    }
    if (name.size() >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return {};
    }
    name.copy(address.sun_path, name.size());
    UniqueFd socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0));
    if (!socket) return {};
    while (attach(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
        if (errno != EINTR) return {};
    }
    return socket;
}

}  // namespace uroce
