#include "verbs_provider/mad/device_node.hpp"

#include <climits>

#include "common/os/entropy.hpp"
#include "host_abi/control_client.hpp"
#include "host_abi/mad.hpp"
#include "host_abi/runtime_dir.hpp"
#include "verbs_provider/boundary.hpp"

namespace uroce::provider {
namespace {

using namespace std::string_view_literals;

// A node is known by its socket's abstract name. Nothing can connect to it.
constexpr std::string_view name_prefix = "\0uroce/umad:"sv;

void give_name(int socket) {
    const std::string name = std::string(name_prefix) + std::to_string(unguessable_number());
    sockaddr_un address{.sun_family = AF_UNIX};
    name.copy(address.sun_path, name.size());
    const auto size = static_cast<socklen_t>(sizeof address.sun_family + name.size());
    if (::bind(socket, reinterpret_cast<const sockaddr*>(&address), size) != 0) fail(errno);
}

UniqueFd ask_for_node(const std::string& link_socket_path) {
    const UniqueFd link = abi::connect_to_link(link_socket_path);
    if (!link) fail(errno == ECONNREFUSED ? ENXIO : errno);
    auto answer = abi::call(link.get(), abi::OpenMad{});
    if (answer.error != 0) fail(answer.error, answer.explanation);
    require(answer.fds.size() == 1, EPROTO);
    return std::move(answer.fds.front());
}

}  // namespace

int open_mad_node(const std::string& link_socket_path, int flags) {
    int opened = -1;
    attempt([&] {
        UniqueFd node = ask_for_node(link_socket_path);
        give_name(node.get());
        // The kernel's node never refuses a write for want of room, so ask for all that we may.
        const int most = INT_MAX;
        ::setsockopt(node.get(), SOL_SOCKET, SO_SNDBUF, &most, sizeof most);
        ::fcntl(node.get(), F_SETFL, flags & O_NONBLOCK);
        ::fcntl(node.get(), F_SETFD, (flags & O_CLOEXEC) != 0 ? FD_CLOEXEC : 0);
        opened = node.release();
    });
    return opened;
}

bool is_mad_node(int fd) {
    sockaddr_un address{};
    socklen_t size = sizeof address;
    return ::getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size) == 0 &&
           address.sun_family == AF_UNIX &&
           std::string_view(address.sun_path, name_prefix.size()) == name_prefix;
}

}  // namespace uroce::provider
