// What a plan states of every port is checked in every phase, whichever tests the phase lists.
#include <fmt/core.h>

#include <set>

#include "lab/plan/sections.hpp"
#include "lab/procedures/procedure.hpp"

namespace uroce::tester {
namespace {

// Lossless classes, and the ports of the tests that use them.
struct Use {
    std::vector<TrafficClass> lossless;
    std::set<unsigned> ports{};
};

std::vector<Use> uses_in(const std::vector<Test>& tests) {
    std::vector<Use> uses;
    for (const Test& test : tests) {
        const auto same = std::ranges::find(uses, test.lossless, &Use::lossless);
        Use& use = same != uses.end() ? *same : uses.emplace_back(test.lossless);
        use.ports.insert(test.ports.begin(), test.ports.end());
    }
    return uses;
}

std::string name_for(const Phase& phase, const Procedure& procedure, const Use& use,
                     bool is_first) {
    std::string name(procedure.name);
    for (std::size_t i = 0; !is_first && i < use.lossless.size(); ++i)
        name += fmt::format("{} {}", i == 0 ? " of DSCP" : " and", use.lossless[i].dscp);
    const auto is_taken = [&](const std::vector<Test>& tests) {
        return std::ranges::count(tests, name, &Test::name) != 0;
    };
    while (is_taken(phase.tests) || is_taken(phase.checks)) name += " (automatic)";
    return name;
}

void add_check(Phase& phase, const Procedure& procedure, const std::vector<Use>& uses) {
    const auto is_listed = [&](const Test& test) { return test.procedure == &procedure; };
    std::ranges::copy_if(phase.tests, std::back_inserter(phase.checks), is_listed);
    if (std::erase_if(phase.tests, is_listed) != 0) return;
    for (const Use& use : uses) {
        if (use.ports.size() <= procedure.least_senders) continue;
        phase.checks.push_back({.name = name_for(phase, procedure, use, &use == &uses.front()),
                                .procedure = &procedure,
                                .ports = Ports(use.ports.begin(), use.ports.end()),
                                .lossless = use.lossless,
                                .load = procedure.load,
                                .tolerance = procedure.tolerance});
    }
}

}  // namespace

// Each check relies on those before it.
void add_checks(Phase& phase, bool has_classes) {
    const std::vector<Use> uses = uses_in(phase.tests);
    Use all{{uses.front().lossless.front()}};
    for (const Use& use : uses) all.ports.insert(use.ports.begin(), use.ports.end());

    add_check(phase, preflight, uses);
    add_check(phase, procedure_that_runs(run_port_rate), {all});
    for (const auto run : {run_priorities, run_queue_shares})
        add_check(phase, procedure_that_runs(run), has_classes ? uses : std::vector<Use>{});
}

}  // namespace uroce::tester
