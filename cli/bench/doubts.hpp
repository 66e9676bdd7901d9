// Reasons to distrust a run's figures.
#pragma once

#include "cli/bench/results.hpp"

namespace uroce::cli::bench {

// Other work on this many cores makes a machine busy.
inline constexpr double busy_cores = 0.5;

// In sentences. They follow from the samples alone, so stored runs have them too.
std::vector<std::string> doubts_about(const Run& run);

}  // namespace uroce::cli::bench
