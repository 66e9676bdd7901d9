// Waiting, for commands that still have something to say after Ctrl-C.
#pragma once

#include <chrono>

namespace uroce::cli {

using Clock = std::chrono::steady_clock;

struct Interrupted {};

// From now on SIGINT and SIGTERM make the waits below throw Interrupted.
void catch_interrupts();

// False if the deadline comes before `fd` has the poll events.
bool await(int fd, short events, Clock::time_point deadline);

void sleep_until(Clock::time_point deadline);

inline Clock::duration duration_of(double seconds) {
    return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

inline double seconds_since(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace uroce::cli
