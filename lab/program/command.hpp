// A plan's own commands, such as the one that configures the switch.
#pragma once

#include "lab/results/run.hpp"

namespace uroce::tester {

// With no shell, in `folder`, and with UROCE_LAB_PHASE set. After `timeout`, or on a signal to us,
// it is killed with all that it has started.
CommandRecord run_command(const std::vector<std::string>& words, const std::string& folder,
                          const std::string& phase, Time timeout);

}  // namespace uroce::tester
