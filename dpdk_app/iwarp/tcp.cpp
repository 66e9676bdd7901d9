#include "dpdk_app/iwarp/tcp.hpp"

#include <netinet/tcp.h>

#include "common/os/sockets.hpp"

namespace uroce::iwarp {
namespace {

// Probes find out that an idle peer's host has gone, and keep a NAT from forgetting the connection.
constexpr int seconds_before_probes = 60, seconds_between_probes = 10, most_probes = 6;

abi::CmAddress address_by(decltype(&::getsockname) ask, int socket) {
    SocketAddress address{};
    socklen_t size = sizeof address;
    ask(socket, &address.any, &size);
    return {gid_of(&address.any).value_or(Gid{}), ntohs(address.ipv6.sin6_port)};
}

}  // namespace

// Accepted sockets inherit these options.
UniqueFd bound_socket(unsigned interface, const abi::CmAddress& address,
                      const abi::CmOptions& options, bool alone) {
    const SocketAddress own = socket_address_of(address.ip, address.port);
    UniqueFd socket = interface_socket(interface, own.any.sa_family, SOCK_STREAM);
    if (!socket) throw Error(EAFNOSUPPORT);
    try_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    try_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    try_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, seconds_before_probes);
    try_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, seconds_between_probes);
    try_option(socket, IPPROTO_TCP, TCP_KEEPCNT, most_probes);
    if (!is_ipv4(address.ip)) try_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, int{options.ipv6_only});
    set_traffic_class(socket, options.traffic_class);
    if (!alone) try_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    if (!try_bind(socket, own)) throw Error(errno);
    if (alone) try_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    return socket;
}

// An IPv6 socket may carry IPv4 too.
void set_traffic_class(const UniqueFd& socket, std::uint8_t traffic_class) {
    try_option(socket, IPPROTO_IP, IP_TOS, int{traffic_class});
    try_option(socket, IPPROTO_IPV6, IPV6_TCLASS, int{traffic_class});
}

abi::CmAddress own_address_of(int socket) {
    return address_by(::getsockname, socket);
}

abi::CmAddress peer_address_of(int socket) {
    return address_by(::getpeername, socket);
}

std::uint32_t segment_bytes_of(int socket) {
    std::uint32_t bytes = TCP_MSS_DEFAULT;
    socklen_t size = sizeof bytes;
    ::getsockopt(socket, IPPROTO_TCP, TCP_MAXSEG, &bytes, &size);
    return bytes;
}

int read_greeting(int socket, GreetingReader& reader) {
    while (!reader.room().empty()) {
        const ssize_t count = ::recv(socket, reader.room().data(), reader.room().size(), 0);
        if (count <= 0) return count == 0 ? EPIPE : errno;
        reader.add(count);
    }
    return 0;
}

bool send_greeting(int socket, const Greeting& greeting) {
    return Unsent().send(socket, greeting.encode()) == Unsent::Progress::done;
}

// Takes what was sent off the front of `bytes`.
Unsent::Progress Unsent::send_from(int socket, Bytes& bytes) {
    while (!bytes.empty()) {
        const auto cut =
            std::ranges::find_if(cuts_, [&](std::size_t rest) { return rest < bytes.size(); });
        const std::size_t count = bytes.size() - (cut != cuts_.end() ? *cut : 0);
        const ssize_t sent = ::send(socket, bytes.data(), count, MSG_NOSIGNAL | MSG_EOR);
        if (sent < 0) return errno == EAGAIN ? Progress::blocked : Progress::failed;
        bytes = bytes.subspan(sent);
    }
    return Progress::done;
}

Unsent::Progress Unsent::send(int socket) {
    Bytes rest = Bytes(bytes_).subspan(sent_);
    const Progress progress = send_from(socket, rest);
    sent_ = bytes_.size() - rest.size();
    if (progress == Progress::done) *this = {};
    return progress;
}

Unsent::Progress Unsent::send(int socket, Bytes bytes, std::vector<std::size_t> cuts) {
    cuts_ = std::move(cuts);
    const Progress progress = send_from(socket, bytes);
    if (progress == Progress::blocked) append(bytes);
    return progress;
}

}  // namespace uroce::iwarp
