// How failures cross the C ABI. Verbs that talk to the NIC throw a Failure, and `c_verb` turns it
// into what the man pages promise. Posting and polling return their errors, and never throw.
#pragma once

#include <pthread.h>

#include <cerrno>
#include <exception>
#include <string_view>
#include <type_traits>

#include "common/os/unique_fd.hpp"

namespace uroce::provider {

struct Failure {
    int error;
};

// Tells the user, on standard error, what an errno cannot.
void report(std::string_view explanation);

[[noreturn]] void fail(int error, std::string_view explanation = {});

inline void require(bool condition, int error = EINVAL) {
    if (!condition) fail(error);
}

// Passes on a descriptor that has just been opened, or fails with errno and names `what`.
UniqueFd require_open(UniqueFd fd, std::string_view what);

// Runs `action` and returns 0, or its failure's errno, which is also set. Cancellation waits, since
// a thread cancelled halfway through a verb would leave the provider and the NIC disagreeing.
template <typename Action>
int attempt(Action&& action) noexcept {
    int cancellation = 0;
    ::pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    int error = 0;
    try {
        action();
    } catch (const Failure& failure) {
        error = failure.error;
    } catch (const std::exception&) {
        error = ENOMEM;
    }
    ::pthread_setcancelstate(cancellation, nullptr);
    if (error != 0) errno = error;
    return error;
}

// For work on the side of a program's own call, which must not show in its errno.
template <typename Action>
void attempt_unnoticed(Action&& action) noexcept {
    const int error = errno;
    attempt(action);
    errno = error;
}

template <auto verb>
struct Boundary;

template <typename... Arguments, void (*verb)(Arguments...)>
struct Boundary<verb> {
    static int call(Arguments... arguments) {
        return attempt([&] { verb(arguments...); });
    }
};

template <typename Object, typename... Arguments, Object* (*verb)(Arguments...)>
struct Boundary<verb> {
    static Object* call(Arguments... arguments) {
        Object* object = nullptr;
        attempt([&] { object = verb(arguments...); });
        return object;
    }
};

// Wraps `verb` for C callers. If it returns nothing, the wrapper returns an errno or 0. If it
// returns an object, the wrapper returns null on failure.
template <auto verb>
inline constexpr auto c_verb = &Boundary<verb>::call;

// The older verbs return -1 in place of the errno.
constexpr int minus_one_on(int error) {
    return error == 0 ? 0 : -1;
}

template <typename Result>
Result unsupported() {
    errno = EOPNOTSUPP;
    if constexpr (std::is_pointer_v<Result>) {
        return nullptr;
    } else {
        return static_cast<Result>(EOPNOTSUPP);
    }
}

}  // namespace uroce::provider
