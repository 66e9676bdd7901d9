#include <csignal>
#include <iostream>

#include "cli/commands/commands.hpp"
#include "cli/link/connection.hpp"
#include "cli/system/process.hpp"

namespace uroce::cli {
namespace {

bool send_signal(const UniqueFd& process, int number) {
    return ::syscall(SYS_pidfd_send_signal, process.get(), number, nullptr, 0) == 0;
}

}  // namespace

int link_del(const std::string& name) {
    const LinkConnection link = LinkConnection::open(name);
    // Missing if the link is in another PID namespace. Then its socket is all that we can watch.
    const UniqueFd process = open_pidfd(link.pid());
    const auto ends = [&] {
        return process ? has_events(process.get(), POLLIN, LinkConnection::long_patience)
                       : has_events(link.socket(), POLLRDHUP, LinkConnection::long_patience);
    };

    try {
        link.ask(abi::StopLink{});
    } catch (const Failure&) {
        // It is stopped, of another version, or another user's.
        if (!send_signal(process, SIGTERM) && errno == EPERM) throw;
        send_signal(process, SIGCONT);
    }
    if (ends()) return 0;

    send_signal(process, SIGKILL);
    if (!process || !ends()) throw Failure("link " + name + " will not stop; kill its uroced");
    std::cerr << "uroce: link " << name << " did not stop when asked, and was killed\n";
    return 0;
}

}  // namespace uroce::cli
