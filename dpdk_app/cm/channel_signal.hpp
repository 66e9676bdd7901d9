// The descriptor that is readable while a channel of the connection manager holds an event.
#pragma once

#include <poll.h>
#include <sys/timerfd.h>

#include "common/os/errors.hpp"

namespace uroce {

// It is a timer that has expired. The client shares its flags, and could make a read or write of an
// eventfd or a pipe block, whereas setting a timer never does.
class ChannelSignal {
public:
    int fd() const { return timer_.get(); }

    void set() {
        expire_at({.tv_nsec = 1});
        // The timer's interrupt follows within microseconds, and must come before our next reply.
        pollfd expired{fd(), POLLIN, 0};
        ::poll(&expired, 1, 1);
    }

    void clear() { expire_at({}); }

private:
    void expire_at(timespec time) {
        const itimerspec setting{.it_value = time};
        ::timerfd_settime(fd(), TFD_TIMER_ABSTIME, &setting, nullptr);
    }

    UniqueFd timer_ =
        checked_fd(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "make an event channel");
};

}  // namespace uroce
