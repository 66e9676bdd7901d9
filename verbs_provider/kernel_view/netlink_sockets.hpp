// Slips the links' answers into a program's own netlink sockets, which stay the kernel's.
#pragma once

#include <linux/rtnetlink.h>
#include <rdma/rdma_netlink.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

namespace uroce::provider::netlink {

// These two are all that any other socket's traffic costs.
inline bool may_concern_links(const void* bytes, std::size_t size) {
    nlmsghdr header{};
    if (bytes == nullptr || size < sizeof header) return false;
    __builtin_memcpy(&header, bytes, sizeof header);
    const auto type = header.nlmsg_type;
    return (header.nlmsg_flags & NLM_F_REQUEST) != 0 && header.nlmsg_len >= sizeof header &&
           header.nlmsg_len <= UINT16_MAX &&
           (type == RTM_GETLINK || type == RTM_GETADDR || type == RTM_GETROUTE ||
            RDMA_NL_GET_CLIENT(type) == RDMA_NL_NLDEV);
}

// By descriptor. Those beyond its size share the flags.
extern std::array<std::atomic<bool>, 1 << 16> has_answers;

inline std::atomic<bool>& may_have_answers(int socket) {
    return has_answers[static_cast<std::uint16_t>(socket)];
}

// These return what sendmsg and recvmsg would, or nothing if the call is for the kernel.
std::optional<ssize_t> take_request(int socket, const msghdr& message);
std::optional<ssize_t> give_answer(int socket, msghdr& message, int flags);

}  // namespace uroce::provider::netlink
