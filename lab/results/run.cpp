#include "lab/results/run.hpp"

#include <fmt/format.h>

namespace uroce::tester {

std::size_t Run::count(Verdict verdict) const {
    std::size_t total = 0;
    for (const PhaseRecord& phase : phases)
        total += std::ranges::count(phase.results, verdict, &Result::verdict);
    return total;
}

bool Run::is_outdated(const PhaseRecord& phase) const {
    return std::ranges::count(plan.phases, phase.fingerprint, &Phase::fingerprint) == 0;
}

std::vector<std::string> Run::phases_to_run() const {
    std::vector<std::string> names;
    for (const Phase& phase : plan.phases) {
        if (std::ranges::count(phases, phase.fingerprint, &PhaseRecord::fingerprint) == 0)
            names.push_back(phase.name);
    }
    return names;
}

Verdict Run::worst_result() const {
    if (count(Verdict::fail) != 0) return Verdict::fail;
    return count(Verdict::inconclusive) != 0 ? Verdict::inconclusive : Verdict::pass;
}

Verdict Run::verdict() const {
    return std::max(worst_result(),
                    phases_to_run().empty() ? Verdict::pass : Verdict::inconclusive);
}

std::string Run::headline() const {
    const std::vector<std::string> left = phases_to_run();
    return fmt::format(
        "{}{}: {}{}", plan.name, plan.is_virtual() ? " (rehearsal on the switch model)" : "",
        name_of(verdict()),
        left.empty() ? ""
                     : fmt::format(", with {} {} still to run",
                                   left.size() == 1 ? "phase" : "phases", fmt::join(left, ", ")));
}

std::string Run::tally() const {
    return fmt::format("{} passed, {} failed, {} inconclusive", count(Verdict::pass),
                       count(Verdict::fail), count(Verdict::inconclusive));
}

std::string testbed_of(const Plan& plan) {
    if (plan.is_virtual()) return std::string(virtual_testbed);
    return std::ranges::any_of(plan.ports, &PlannedPort::is_hardware) ? "real ports" : "cables";
}

}  // namespace uroce::tester
