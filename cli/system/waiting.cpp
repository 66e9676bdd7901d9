#include "cli/system/waiting.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "cli/failure.hpp"
#include "common/os/clock.hpp"

namespace uroce::cli {
namespace {

int interrupt_fd = -1;

}  // namespace

void catch_interrupts() {
    interrupt_fd = ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (interrupt_fd < 0) throw system_failure("cannot catch signals");
    struct sigaction action {};
    action.sa_handler = [](int) { ::eventfd_write(interrupt_fd, 1); };
    // A second signal ends the process at once.
    action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
    for (const int number : {SIGINT, SIGTERM}) ::sigaction(number, &action, nullptr);
}

bool await(int fd, short events, Clock::time_point deadline) {
    std::array<pollfd, 2> watched{{{interrupt_fd, POLLIN, 0}, {fd, events, 0}}};
    int ready = 0;
    do {
        const timespec timeout = to_timespec(std::max(deadline - Clock::now(), Time::zero()));
        ready = ::ppoll(watched.data(), watched.size(), &timeout, nullptr);
    } while (ready < 0 && errno == EINTR);
    if (ready < 0) throw system_failure("cannot wait");
    if (watched[0].revents != 0) throw Interrupted{};
    return ready > 0;
}

void sleep_until(Clock::time_point deadline) {
    await(-1, 0, deadline);
}

}  // namespace uroce::cli
