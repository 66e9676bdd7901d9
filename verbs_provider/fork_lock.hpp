// Keeps a forked child from inheriting a lock that another thread holds.
#pragma once

#include <pthread.h>

#include <mutex>

namespace uroce::provider {

// The process's one `State`, whose `mutex` is held across a fork. It is never destroyed, because
// programs list and close devices in their exit handlers.
template <typename State>
State& process_wide() {
    static State& only = *[] {
        const auto unlock = [] { process_wide<State>().mutex.unlock(); };
        ::pthread_atfork([] { process_wide<State>().mutex.lock(); }, unlock, unlock);
        return new State;
    }();
    return only;
}

// While a thread holds it, no other can fork. Its fork handlers are installed at first use, and so
// after the allocator's. A fork then takes this lock before the allocator's locks, which lets a
// holder of this one allocate.
inline std::mutex& fork_lock() {
    struct Lock {
        std::mutex mutex;
    };
    return process_wide<Lock>().mutex;
}

}  // namespace uroce::provider
