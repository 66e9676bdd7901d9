// One direction of a network path: random loss, then a bottleneck, then the delay. It has no I/O.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <span>
#include <vector>

#include "common/base/random.hpp"
#include "common/base/time.hpp"
#include "common/net/bytes.hpp"
#include "common/net/ethernet.hpp"

namespace uroce::perf {

struct PathSettings {
    static constexpr double unlimited = std::numeric_limits<double>::infinity();

    Time delay{};
    double loss = 0;
    double late_fraction = 0;
    Time late_by{};
    double megabits_per_second = unlimited;
    double queue_bytes = unlimited;
    double mark_above_bytes = unlimited;
};

// `frame` holds at least an Ethernet header.
inline std::uint16_t ether_type_of(std::span<const std::byte> frame) {
    return wire::load_be<std::uint16_t>(&frame[wire::ethernet_bytes - 2]);
}

// Leaves alone whatever is not an ECN-capable IPv4 packet.
inline void mark_congestion(std::span<std::byte> frame) {
    constexpr std::byte ecn_bits{3};
    constexpr std::size_t tos_at = 1, checksum_at = 10;
    const auto ip = frame.subspan(wire::ethernet_bytes);
    if (ether_type_of(frame) != wire::ether_type_ipv4 || ip.size() < wire::ipv4_bytes) return;
    const std::size_t header_bytes = 4 * (std::to_integer<std::size_t>(ip[0]) & 0xf);
    if (header_bytes > ip.size() || (ip[tos_at] & ecn_bits) == std::byte{0}) return;
    ip[tos_at] |= ecn_bits;
    wire::store(&ip[checksum_at], std::uint16_t{0});
    wire::store(&ip[checksum_at], wire::finish_checksum(wire::sum_words(ip.data(), header_bytes)));
}

class PathDirection {
public:
    PathDirection(const PathSettings& settings, std::uint64_t seed)
        : settings_(settings),
          nanoseconds_per_byte_(8000 / settings.megabits_per_second),
          random_(seed) {}

    void enter(std::span<std::byte> frame, Time now) {
        // A lost ARP frame would cost a second, and say nothing about the transport.
        if (ether_type_of(frame) != wire::ether_type_arp && random_.chance(settings_.loss)) return;
        const double bytes = static_cast<double>(frame.size()), queued = queued_bytes(now);
        if (queued + bytes > settings_.queue_bytes) return;
        if (queued > settings_.mark_above_bytes) mark_congestion(frame);

        bottleneck_free_at_ = std::max(bottleneck_free_at_, now) +
                              Time(static_cast<Time::rep>(bytes * nanoseconds_per_byte_));
        const bool is_late = random_.chance(settings_.late_fraction);
        const Time due =
            bottleneck_free_at_ + settings_.delay + (is_late ? settings_.late_by : Time{});
        (is_late ? late_ : punctual_).push_back({due, {frame.begin(), frame.end()}});
    }

    Time next_due() const { return std::min(first_due(punctual_), first_due(late_)); }

    template <typename Deliver>
    void deliver_due(Time now, const Deliver& deliver) {
        while (next_due() <= now) {
            Line& line = first_due(late_) < first_due(punctual_) ? late_ : punctual_;
            deliver(line.front().bytes);
            line.pop_front();
        }
    }

private:
    struct HeldFrame {
        Time due;
        std::vector<std::byte> bytes;
    };
    // All the frames of a line are held equally long after the bottleneck, so it stays sorted.
    using Line = std::deque<HeldFrame>;

    static Time first_due(const Line& line) { return line.empty() ? never : line.front().due; }

    double queued_bytes(Time now) const {
        if (bottleneck_free_at_ <= now) return 0;
        return static_cast<double>((bottleneck_free_at_ - now).count()) / nanoseconds_per_byte_;
    }

    PathSettings settings_;
    double nanoseconds_per_byte_;
    Random random_;
    Time bottleneck_free_at_{};
    Line punctual_, late_;
};

}  // namespace uroce::perf
