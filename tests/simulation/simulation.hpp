// Random work on random QPs of whole engines, across a network that misbehaves.
#pragma once

#include <optional>
#include <string>

#include "sim/network.hpp"

namespace uroce::test {

struct Outcome {
    std::string failure;  // empty if all was as the model says
    Time duration;
    std::map<std::string, std::uint64_t> counters;  // summed over the engines
};

// The seed chooses everything, and the impairments too unless they are given.
Outcome simulate(std::uint64_t seed, const std::optional<sim::Impairments>& impairments = {});

}  // namespace uroce::test
