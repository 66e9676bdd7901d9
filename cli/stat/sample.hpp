// A link's counters at one moment.
#pragma once

#include "cli/link/report.hpp"
#include "cli/stat/options.hpp"

namespace uroce::cli {

struct Sample {
    LinkReport link;
    std::vector<abi::QpRecord> qps;  // in the order of their numbers
};

// A link that was named has a sample even if it is absent. One that is unresponsive has one too.
std::vector<Sample> take_samples(const StatOptions& options);

Counts counts_of(const abi::QpRecord& qp);

std::string qpn_text(std::uint32_t number);

// "rx_prio3_bytes" is "rx_bytes" of priority 3.
struct PriorityCounter {
    unsigned priority;
    std::string name;
};
std::optional<PriorityCounter> as_priority_counter(const std::string& name);

template <typename Value>
auto by_priority(const std::map<std::string, Value>& of_link) {
    std::map<unsigned, std::map<std::string, Value>> priorities;
    for (const auto& [name, value] : of_link) {
        if (const auto counter = as_priority_counter(name))
            priorities[counter->priority][counter->name] = value;
    }
    return priorities;
}

}  // namespace uroce::cli
