#include "cli/bench/doubts.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/bench/presentation.hpp"
#include "common/report/text.hpp"

namespace uroce::cli::bench {
namespace {

constexpr double widest_range = 0.25;  // of the median

// By each case's median, since one disturbed sample among several does not move the figure.
std::optional<std::string> other_work_in(const Run& run) {
    unsigned busy_cases = 0;
    double most_cores = 0;
    for (const Result& result : run.results) {
        const std::optional<Summary> cores = result.summary(metric::other_cores);
        if (!cores || cores->median < busy_cores) continue;
        ++busy_cases;
        most_cores = std::max(most_cores, cores->max);
    }
    if (busy_cases == 0) return std::nullopt;
    return fmt::format(
        "In {}, a machine was busy with other work for {} of {} cases, on up to {:.1f} cores",
        run.label, busy_cases, run.results.size(), most_cores);
}

std::optional<std::string> scatter_in(const Run& run, const Result& result) {
    for (const auto& [name, unit] :
         {std::pair{metric::gbps, "Gb/s"}, std::pair{metric::mean, "us"}}) {
        const std::optional<Summary> summary = result.summary(name);
        if (!summary || summary->max - summary->min <= widest_range * summary->median) continue;
        return fmt::format("In {}, the samples of {} lie far apart: {} to {} {}", run.label,
                           describe(result.measured), report::figure(summary->min),
                           report::figure(summary->max), unit);
    }
    return std::nullopt;
}

}  // namespace

std::vector<std::string> doubts_about(const Run& run) {
    std::vector<std::string> doubts;
    if (const auto doubt = other_work_in(run)) doubts.push_back(*doubt);
    for (const Result& result : run.results) {
        if (const auto doubt = scatter_in(run, result)) doubts.push_back(*doubt);
    }
    return doubts;
}

}  // namespace uroce::cli::bench
