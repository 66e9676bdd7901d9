// Tells when a CQ's poller has so much work under way that it had better sleep than yield.
//
// A yield does not pass the core to a NIC in another session or cgroup, so that NIC gets only half
// of it. A nap gives it all, but lasts far longer, and so needs enough queued work to outlast it.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>

namespace uroce::provider {

class Backlog {
public:
    // At its fastest the NIC sends this much in about three of the shortest naps, which may last
    // twice as long as asked.
    static constexpr std::uint64_t deep_bytes = 2 << 20;
    // A short message takes the NIC as long as this many bytes of a long one.
    static constexpr std::uint64_t least_message_bytes = 2048;

    // `bytes` estimates what a send queue holds, and must be at least `deep_bytes`.
    void note_sends(std::uint64_t bytes) {
        const std::chrono::nanoseconds spare((bytes - deep_bytes) / bytes_per_nanosecond);
        nap_for(std::min(spare, 2 * longest_nap));
        awaits_send_.store(true, std::memory_order_relaxed);
    }
    void note_receiving_only() { nap_for({}); }
    void note_completions() { awaits_send_.store(false, std::memory_order_relaxed); }

    // Returns how long the poller should sleep, or 0 if it should only yield.
    std::chrono::nanoseconds nap() {
        const Clock::time_point until = nap_until_.load(std::memory_order_relaxed);
        if (until == Clock::time_point{}) return {};
        const std::chrono::nanoseconds left = until - Clock::now();
        const bool awaits_send = awaits_send_.load(std::memory_order_relaxed);
        if (left.count() > 0 || (awaits_send && -left < slow_link_allowance)) {
            return std::clamp(left / 2, shortest_nap, longest_nap);
        }
        nap_until_.store({}, std::memory_order_relaxed);
        return {};
    }

private:
    using Clock = std::chrono::steady_clock;

    static constexpr std::chrono::nanoseconds shortest_nap{50'000}, longest_nap{250'000};
    static constexpr std::uint64_t bytes_per_nanosecond = 12;  // 100 Gb/s
    // Naps go on this much longer while nothing completes, since the link may be slow. They cannot
    // go on for ever, because unsignalled sends never show a completion.
    static constexpr std::chrono::milliseconds slow_link_allowance{20};

    void nap_for(std::chrono::nanoseconds spare) {
        nap_until_.store(Clock::now() + shortest_nap + spare, std::memory_order_relaxed);
    }

    std::atomic<Clock::time_point> nap_until_{};
    std::atomic<bool> awaits_send_{false};
};

// Counts the bytes of large messages that an open device has received since it last sent. A program
// that only receives can nap, as no peer awaits its answer. A race may harmlessly lose a count.
class UnansweredBytes {
public:
    // Returns true once so many have come that the program seems only to receive.
    bool add(std::uint32_t bytes) {
        if (bytes < large_message_bytes) return false;
        const std::uint64_t total = bytes_.load(std::memory_order_relaxed) + bytes;
        bytes_.store(total, std::memory_order_relaxed);
        return total >= 2 * Backlog::deep_bytes;
    }
    void clear() {
        if (bytes_.load(std::memory_order_relaxed) != 0) bytes_.store(0, std::memory_order_relaxed);
    }

private:
    static constexpr std::uint32_t large_message_bytes = 16 << 10;

    std::atomic<std::uint64_t> bytes_{0};
};

}  // namespace uroce::provider
