#include "roce_engine/counters.hpp"

namespace uroce {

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
