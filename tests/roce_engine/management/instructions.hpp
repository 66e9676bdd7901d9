// Counts a piece of work's instructions by stepping through it, which no load on the machine
// alters.
#pragma once

#include <gtest/gtest.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <functional>

namespace uroce::test {

// Builds a state with so many things in it, and returns a little work to be done in that state.
using Scenario = std::function<std::function<void()>(unsigned things)>;

// It all happens in a child. Counting stops at `most`.
inline std::uint64_t instructions_of(const Scenario& scenario, unsigned things,
                                     std::uint64_t most) {
    const pid_t child = ::fork();
    if (child == 0) {
        const std::function<void()> work = scenario(things);
        if (::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) ::_exit(2);
        ::raise(SIGSTOP);
        work();
        ::_exit(testing::Test::HasFailure() ? 1 : 0);
    }
    std::uint64_t count = 0;
    int status = 0;
    for (; ::waitpid(child, &status, 0) == child && WIFSTOPPED(status); ++count) {
        if (count < most) {
            ::ptrace(PTRACE_SINGLESTEP, child, nullptr, nullptr);
        } else {
            ::kill(child, SIGKILL);
        }
    }
    EXPECT_TRUE(status == 0 || count > most) << "the child's status is " << status;
    return count;
}

// A search through the things would make it ten times as much. A tree makes it a little more.
inline void expect_same_cost(const Scenario& scenario, unsigned few = 1000) {
    const std::uint64_t among_few = instructions_of(scenario, few, 300'000);
    const std::uint64_t allowed = among_few * 3 / 2;
    EXPECT_LT(among_few, 300'000U);
    EXPECT_LT(instructions_of(scenario, 10 * few, allowed), allowed);
}

}  // namespace uroce::test
