// Valgrind 3.19 does not know pidfd_open, and nothing else names a process across PID namespaces
// on every kernel. So under valgrind the call is made on the real processor.
#include "verbs_provider/link/own_pidfd.hpp"

#include <sys/eventfd.h>
#include <valgrind/valgrind.h>

namespace uroce::provider {

#ifdef __x86_64__

namespace {

// These two run with valgrind's thread pointer, so they may touch neither errno nor a stack guard.
[[gnu::no_stack_protector]] long bare_system_call(long number, long a, long b = 0, long c = 0) {
    asm volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
}

// Returns a negated errno on failure.
[[gnu::no_stack_protector]] long replace_with_pidfd(long /*thread*/, long fd, long process) {
    const long pidfd = bare_system_call(SYS_pidfd_open, process);
    if (pidfd < 0) return pidfd;
    const long result = bare_system_call(SYS_dup3, pidfd, fd, O_CLOEXEC);
    bare_system_call(SYS_close, pidfd);
    return result;
}

}  // namespace

UniqueFd open_own_pidfd() {
    if (RUNNING_ON_VALGRIND == 0) return open_pidfd(::getpid());
    // The pidfd takes the number of a descriptor that valgrind has seen opened, for --track-fds.
    UniqueFd fd(::eventfd(0, EFD_CLOEXEC));
    if (!fd) return {};
    const auto result =
        static_cast<int>(VALGRIND_NON_SIMD_CALL2(replace_with_pidfd, fd.get(), ::getpid()));
    if (result >= 0) return fd;
    errno = -result;
    return {};
}

#else

UniqueFd open_own_pidfd() {
    return open_pidfd(::getpid());
}

#endif

}  // namespace uroce::provider
