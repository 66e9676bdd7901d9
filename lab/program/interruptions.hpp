// SIGINT, SIGTERM and SIGHUP, which end a run at its next step.
#pragma once

#include <csignal>
#include <initializer_list>

namespace uroce::tester {

inline volatile std::sig_atomic_t interrupted = 0;

inline void catch_interruptions() {
    struct sigaction action {};
    action.sa_handler = [](int) { interrupted = 1; };
    action.sa_flags = SA_RESETHAND | SA_RESTART;  // a second signal ends the process at once
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) ::sigaction(number, &action, nullptr);
}

inline bool is_interrupted() {
    return interrupted != 0;
}

}  // namespace uroce::tester
