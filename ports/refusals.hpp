// Decides when to drop frames that a driver refuses. They wait at first, since the driver is
// usually only busy, but one whose port is down must not hold up the link.
#pragma once

#include <atomic>

#include "common/os/clock.hpp"

namespace uroce {

class Refusals {
public:
    // No driver says when it has room again.
    static constexpr Time retry_interval = std::chrono::microseconds(50);

    void note_progress() { give_up_at_ = never; }

    // Call it on each refusal.
    bool is_hopeless() {
        const Time now = monotonic_now();
        if (give_up_at_ == never) give_up_at_ = now + patience;
        return now >= give_up_at_;
    }

    void note_dropped(std::size_t frames) { dropped_.fetch_add(frames, std::memory_order_relaxed); }
    // From any thread.
    std::uint64_t dropped() const { return dropped_.load(std::memory_order_relaxed); }

private:
    static constexpr Time patience = std::chrono::milliseconds(100);

    Time give_up_at_ = never;
    std::atomic<std::uint64_t> dropped_{0};
};

}  // namespace uroce
