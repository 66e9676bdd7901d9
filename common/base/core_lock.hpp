// Guards the few things that several dataplane cores can share. Until a second core is known to
// use the thing, taking the lock is one untaken branch.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>

namespace uroce {

// A bit for each of a link's cores.
using CoreSet = std::uint32_t;

constexpr CoreSet only_core(unsigned core) {
    return CoreSet{1} << core;
}
constexpr CoreSet first_cores(unsigned count) {
    return only_core(count) - 1;
}

class CoreLock {
public:
    // Only while every core is paused.
    void add_users(CoreSet cores) {
        users_ |= cores;
        needed_ = std::popcount(users_) > 1;
    }

    void lock() {
        while (needed_ && held_.exchange(true, std::memory_order_acquire)) {
            while (held_.load(std::memory_order_relaxed)) relax();
        }
    }

    void unlock() {
        if (needed_) held_.store(false, std::memory_order_release);
    }

private:
    static void relax() {
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
    }

    CoreSet users_ = 0;
    bool needed_ = false;
    std::atomic<bool> held_{false};
};

class CoreGuard {
public:
    explicit CoreGuard(CoreLock& lock) : lock_(lock) { lock_.lock(); }
    CoreGuard(const CoreGuard&) = delete;
    CoreGuard& operator=(const CoreGuard&) = delete;
    ~CoreGuard() { lock_.unlock(); }

private:
    CoreLock& lock_;
};

}  // namespace uroce
