// DSCPs that the plan does not use, as landmarks among the switch's priorities.
#pragma once

#include "lab/procedures/setup.hpp"

namespace uroce::tester {

// For each priority, a DSCP that the usual map of DSCP / 8 puts there.
inline std::vector<TrafficClass> reference_classes(const Setup& setup, TrafficClass lossless) {
    std::vector<TrafficClass> planned = setup.lossless;
    planned.insert(planned.end(), {lossless, setup.lossy, setup.cnp});
    std::vector<TrafficClass> references;
    for (std::uint8_t priority = 0; priority < priority_count; ++priority) {
        auto dscp = static_cast<std::uint8_t>(8 * priority + 1);
        while (dscp % 8 != 7 && std::ranges::count(planned, dscp, &TrafficClass::dscp) != 0) ++dscp;
        references.push_back({dscp, priority});
    }
    return references;
}

}  // namespace uroce::tester
