// Pause frames: 802.1Qbb's, which name priorities, and 802.3x's, which stop a whole port.
#pragma once

#include <array>

#include "common/base/time.hpp"
#include "roce_engine/wire/ethernet.hpp"

namespace uroce {

inline constexpr unsigned priority_count = 8;

// Bit n stands for priority n.
using PrioritySet = std::uint8_t;
inline constexpr PrioritySet all_priorities = 0xff;

constexpr PrioritySet only_priority(unsigned priority) {
    return static_cast<PrioritySet>(1U << priority);
}

constexpr bool contains(PrioritySet set, unsigned priority) {
    return (set & only_priority(priority)) != 0;
}

namespace wire {

inline constexpr std::uint16_t longest_pause_quanta = 0xffff;

// A time of 0 ends a pause, and any other replaces the time that was left.
struct Pause {
    bool global;  // 802.3x: all priorities, for one time
    PrioritySet priorities;
    std::array<std::uint16_t, priority_count> quanta;

    static Pause of(PrioritySet priorities, std::uint16_t quanta);
    static Pause of_whole_port(std::uint16_t quanta);
};

std::optional<Pause> parse_pause(const EthernetFrame& frame);
// Returns the frame's length.
std::uint32_t write_pause(std::byte* frame, const MacAddress& source, const Pause& pause);

// A quantum is 512 bit times.
constexpr Time pause_time(std::uint32_t quanta, double link_bits_per_second) {
    return Time(static_cast<Time::rep>(quanta * 512e9 / link_bits_per_second));
}

}  // namespace wire
}  // namespace uroce
