#include "verbs_provider/fork_lock.hpp"

namespace uroce::provider {

// The fork handlers are installed at first use, and so after the allocator's. A fork then takes
// this lock before the allocator's locks, which lets a holder of this one allocate.
std::mutex& fork_lock() {
    static std::mutex mutex;
    [[maybe_unused]] static const int installed =
        ::pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
    return mutex;
}

}  // namespace uroce::provider
