// systemd's readiness protocol, as sd_notify(3) describes it.
#pragma once

#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "common/os/unique_fd.hpp"

namespace uroce {

// Does nothing unless a service manager waits for the news.
inline void tell_service_manager_ready() {
    const char* variable = std::getenv("NOTIFY_SOCKET");
    const std::string_view name = variable != nullptr ? variable : "";
    if (name.empty()) return;

    sockaddr_un address{.sun_family = AF_UNIX};
    const std::size_t length = name.copy(address.sun_path, sizeof address.sun_path);
    if (name.front() == '@') address.sun_path[0] = '\0';  // an abstract name
    constexpr std::string_view message = "READY=1";
    const UniqueFd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (::sendto(socket.get(), message.data(), message.size(), MSG_NOSIGNAL,
                 reinterpret_cast<const sockaddr*>(&address),
                 static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + length)) < 0) {
        spdlog::warn("cannot tell the service manager at {}: {}", name, std::strerror(errno));
    }
}

}  // namespace uroce
