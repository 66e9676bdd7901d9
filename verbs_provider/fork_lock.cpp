#include "verbs_provider/fork_lock.hpp"

#include <pthread.h>

namespace uroce::provider {

// Installed at first use, and so after the allocator's handlers. Ours then takes the lock before
// those take theirs, which lets a holder allocate.
std::mutex& fork_lock() {
    static std::mutex mutex;
    [[maybe_unused]] static const int installed =
        ::pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
    return mutex;
}

}  // namespace uroce::provider
