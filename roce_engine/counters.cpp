#include "roce_engine/counters.hpp"

namespace uroce {

Counters& Counters::operator+=(const Counters& other) {
#define UROCE_ADD_COUNTER(name) this->name += other.name;
    UROCE_COUNTERS(UROCE_ADD_COUNTER)
#undef UROCE_ADD_COUNTER
    for (unsigned i = 0; i < priority_count; ++i) {
        priorities[i].rx_pause += other.priorities[i].rx_pause;
        priorities[i].rx_pause_duration += other.priorities[i].rx_pause_duration;
        priorities[i].tx_pause += other.priorities[i].tx_pause;
    }
    return *this;
}

std::vector<std::pair<std::string, std::uint64_t>> Counters::named() const {
#define UROCE_NAME_COUNTER(name) {#name, name},
    std::vector<std::pair<std::string, std::uint64_t>> all{UROCE_COUNTERS(UROCE_NAME_COUNTER)};
#undef UROCE_NAME_COUNTER
    for (unsigned i = 0; i < priority_count; ++i) {
        const std::string pause = "_prio" + std::to_string(i) + "_pause";
        all.emplace_back("rx" + pause, priorities[i].rx_pause);
        all.emplace_back("rx" + pause + "_duration", priorities[i].rx_pause_duration);
        all.emplace_back("tx" + pause, priorities[i].tx_pause);
    }
    return all;
}

}  // namespace uroce
