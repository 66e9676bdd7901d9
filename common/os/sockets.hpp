// Socket options and filters.
#pragma once

#include <linux/filter.h>
#include <sys/socket.h>

#include <span>

#include "common/os/errors.hpp"

namespace uroce {

template <typename Value>
bool try_option(const UniqueFd& socket, int level, int name, const Value& value) {
    return ::setsockopt(socket.get(), level, name, &value, sizeof value) == 0;
}

template <typename Value>
void set_option(const UniqueFd& socket, int level, int name, const Value& value,
                const char* action) {
    if (!try_option(socket, level, name, value)) throw_errno(action);
}

template <typename Address>
bool try_bind(const UniqueFd& socket, const Address& address) {
    return ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

inline void attach_filter(const UniqueFd& socket, std::span<const sock_filter> filter) {
    const sock_fprog program{static_cast<unsigned short>(filter.size()),
                             const_cast<sock_filter*>(filter.data())};
    set_option(socket, SOL_SOCKET, SO_ATTACH_FILTER, program, "filter a socket");
}

// A socket that sends through one interface and receives nothing. None if the kernel lacks IPv6.
inline UniqueFd deaf_socket(unsigned interface, int family, int type, int protocol = 0) {
    const int fd = ::socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);
    if (fd < 0 && errno == EAFNOSUPPORT) return {};
    UniqueFd socket = checked_fd(fd, "open a socket");
    static constexpr sock_filter drop BPF_STMT(BPF_RET | BPF_K, 0);
    attach_filter(socket, {&drop, 1});
    set_option(socket, SOL_SOCKET, SO_BINDTOIFINDEX, interface, "tie a socket to the interface");
    return socket;
}

}  // namespace uroce
