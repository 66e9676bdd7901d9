#include "lab/results/run.hpp"

#include <fmt/core.h>

namespace uroce::tester {

std::size_t Run::count(Verdict verdict) const {
    std::size_t total = 0;
    for (const PhaseRecord& phase : phases)
        total += std::ranges::count(phase.results, verdict, &Result::verdict);
    return total;
}

Verdict Run::verdict() const {
    if (count(Verdict::fail) != 0) return Verdict::fail;
    return count(Verdict::inconclusive) != 0 ? Verdict::inconclusive : Verdict::pass;
}

std::string Run::tally() const {
    return fmt::format("{} passed, {} failed, {} inconclusive", count(Verdict::pass),
                       count(Verdict::fail), count(Verdict::inconclusive));
}

std::string Run::testbed() const {
    if (plan.is_virtual()) return "virtual time";
    return std::ranges::any_of(plan.ports, &PlannedPort::is_hardware) ? "real ports" : "cables";
}

}  // namespace uroce::tester
