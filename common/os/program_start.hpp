// What each of uroce's programs does first, against what it may have inherited.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

namespace uroce {

// Neither change reaches a program that this one executes.
inline void prepare_program() {
    // A socket or file that took a closed stream's number would receive that stream's text. Reading
    // and writing fail on these stand-ins just as they do on a closed descriptor.
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (::fcntl(stream, F_GETFD) < 0) ::open("/", O_PATH | O_CLOEXEC);
    }
    // Passing `ulimit -f` then fails with EFBIG, which can be explained, and does not kill.
    struct sigaction action {};
    ::sigaction(SIGXFSZ, nullptr, &action);
    if (action.sa_handler == SIG_IGN) return;
    action.sa_handler = [](int) {};
    ::sigaction(SIGXFSZ, &action, nullptr);
}

}  // namespace uroce
