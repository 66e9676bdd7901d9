#include "roce_engine/counters.hpp"

namespace uroce {
namespace {

// Its name is the direction, "_prio", the priority, and the ending.
struct PriorityCounter {
    const char* direction;
    const char* ending;
    std::uint64_t Counters::Priority::*member;
};

constexpr std::array<PriorityCounter, 7> priority_counters{{
    {"rx", "_packets", &Counters::Priority::rx_packets},
    {"rx", "_bytes", &Counters::Priority::rx_bytes},
    {"rx", "_pause", &Counters::Priority::rx_pause},
    {"rx", "_pause_duration", &Counters::Priority::rx_pause_duration},
    {"tx", "_packets", &Counters::Priority::tx_packets},
    {"tx", "_bytes", &Counters::Priority::tx_bytes},
    {"tx", "_pause", &Counters::Priority::tx_pause},
}};

}  // namespace

Counters& Counters::operator+=(const Counters& other) {
#define UROCE_ADD_COUNTER(name) this->name += other.name;
    UROCE_COUNTERS(UROCE_ADD_COUNTER, UROCE_ADD_COUNTER)
#undef UROCE_ADD_COUNTER
    for (unsigned i = 0; i < priority_count; ++i) {
        for (const PriorityCounter& counter : priority_counters)
            priorities[i].*counter.member += other.priorities[i].*counter.member;
    }
    return *this;
}

NamedCounters Counters::named() const {
#define UROCE_NAME_COUNTER(name) {#name, name},
    NamedCounters all{UROCE_COUNTERS(UROCE_NAME_COUNTER, UROCE_NAME_COUNTER)};
#undef UROCE_NAME_COUNTER
    for (unsigned i = 0; i < priority_count; ++i) {
        for (const auto& [direction, ending, member] : priority_counters) {
            all.emplace_back(direction + ("_prio" + std::to_string(i)) + ending,
                             priorities[i].*member);
        }
    }
    return all;
}

}  // namespace uroce
