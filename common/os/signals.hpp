#pragma once

#include <sys/signalfd.h>

#include <csignal>
#include <initializer_list>

#include "common/os/errors.hpp"

namespace uroce {

// Returns a signalfd. Call it before any thread starts, so that all of them inherit the mask.
inline UniqueFd catch_signals(std::initializer_list<int> numbers) {
    ::signal(SIGPIPE, SIG_IGN);
    sigset_t signals;
    ::sigemptyset(&signals);
    for (const int number : numbers) ::sigaddset(&signals, number);
    ::sigprocmask(SIG_BLOCK, &signals, nullptr);
    return checked_fd(::signalfd(-1, &signals, SFD_CLOEXEC), "catch signals");
}

}  // namespace uroce
