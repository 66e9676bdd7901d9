// The lock around posting and polling, which is held for nanoseconds and seldom contended.
#pragma once

#include <sched.h>

#include <atomic>

namespace uroce::provider {

class QueueLock {
public:
    // A queue needs no lock if the program has promised to use it from one thread at a time.
    void disable() { enabled_ = false; }

    void lock() {
        if (enabled_ && held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
            wait_for_turn();
        }
    }

    void unlock() { held_.store(false, std::memory_order_release); }

private:
    // Yields soon, since the holder may be waiting for this very core.
    [[gnu::noinline]] void wait_for_turn() {
        constexpr int looks_before_yielding = 200;
        int looks = 0;
        while (held_.load(std::memory_order_relaxed) ||
               held_.exchange(true, std::memory_order_acquire)) {
            if (looks == looks_before_yielding) {
                ::sched_yield();
            } else {
                ++looks;
            }
        }
    }

    std::atomic<bool> held_ = false;
    bool enabled_ = true;
};

}  // namespace uroce::provider
