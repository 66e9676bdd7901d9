// Shows one run, or several side by side. The first is the one that the others are compared with.
#pragma once

#include "cli/bench/results.hpp"

namespace uroce::cli::bench {

// As in "write_bw, 64 KiB, 16 QPs, shared".
std::string describe(const Case& measured);

void print_results(const std::vector<Run>& runs);

std::string html_report(const std::vector<Run>& runs);

}  // namespace uroce::cli::bench
