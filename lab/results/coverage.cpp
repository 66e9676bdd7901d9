// The results by port: what is wrong with each, what each has passed, and what is not known.
#include <fmt/format.h>

#include "lab/procedures/procedure.hpp"
#include "lab/results/run.hpp"
#include "lab/rotation/summary.hpp"

namespace uroce::tester {
namespace {

using Names = std::vector<std::string>;

void add_once(Names& names, const std::string& name) {
    if (std::ranges::count(names, name) == 0) names.push_back(name);
}

// The worst of all the tests of one procedure in one phase, for each of the plan's ports.
struct Row {
    std::string procedure;
    std::vector<PortVerdicts> ports{};
    Names gaps{};
    std::set<unsigned> dscps{};  // of the lossless classes that it has run in
};

std::vector<Row> rows_of(const Run& run, const PhaseRecord& phase) {
    std::vector<Row> rows;
    for (const Result& result : phase.results) {
        const auto found = std::ranges::find(rows, result.procedure, &Row::procedure);
        Row& row = found != rows.end() ? *found : rows.emplace_back(result.procedure);
        for (const std::string& gap : result.gaps) add_once(row.gaps, gap);
        for (const TurnResult& turn : result.turns) row.dscps.insert(turn.lossless.dscp);
        row.ports.resize(run.plan.ports.size());
        for (std::size_t i = 0; i < row.ports.size(); ++i) {
            row.ports[i].port = run.plan.ports[i].name;
            const auto own =
                std::ranges::find(result.ports, row.ports[i].port, &PortVerdicts::port);
            if (own == result.ports.end()) continue;
            for (const auto role : {&PortVerdicts::ingress, &PortVerdicts::egress}) {
                if (run.is_outdated(phase) && (*own).*role != Verdict::fail) continue;
                row.ports[i].*role = std::max(row.ports[i].*role, (*own).*role);
            }
        }
    }
    return rows;
}

std::pair<const char*, report::Tone> cell_of(const PortVerdicts& port) {
    using enum report::Tone;
    const std::optional<Verdict> worst = std::max(port.ingress, port.egress);
    if (!worst) return {"-", absent};
    if (worst == Verdict::fail) return {"FAIL", bad};
    if (worst == Verdict::inconclusive) return {"?", doubtful};
    if (port.ingress && port.egress) return {"ok", good};
    return {port.ingress ? "in" : "out", absent};
}

Names gaps_of(const Row& row, const Setup& setup) {
    std::map<std::string_view, Names> lacking;
    for (const PortVerdicts& port : row.ports) {
        const std::string_view cell = cell_of(port).first;
        if (cell == "-") lacking["not tested"].push_back(port.port);
        if (cell == "in") lacking["not tested as egress"].push_back(port.port);
        if (cell == "out") lacking["not tested as ingress"].push_back(port.port);
        if (cell == "?") lacking["inconclusive"].push_back(port.port);
    }
    Names gaps;
    for (const auto& [lack, ports] : lacking)
        gaps.push_back(fmt::format("{} {}", ports_text(ports), lack));
    for (const TrafficClass lossless : setup.lossless) {
        if (!row.dscps.empty() && !row.dscps.contains(lossless.dscp) &&
            row.procedure != "port-rate")
            gaps.push_back(fmt::format("DSCP {} not tested", lossless.dscp));
    }
    gaps.insert(gaps.end(), row.gaps.begin(), row.gaps.end());
    return gaps;
}

// Procedures that lack the same are named together.
void add_gaps_of_phase(Names& lines, const Run& run, const PhaseRecord& phase) {
    std::vector<std::pair<Names, Names>> groups;
    for (const Row& row : rows_of(run, phase)) {
        const Names gaps = gaps_of(row, run.plan.setup);
        if (gaps.empty()) continue;
        const auto same = std::ranges::find(groups, gaps, &std::pair<Names, Names>::first);
        (same != groups.end() ? *same : groups.emplace_back(gaps, Names{}))
            .second.push_back(row.procedure);
    }
    for (const auto& [gaps, procedures] : groups) {
        lines.push_back(fmt::format("In phase {}, {}: {}.", phase.name, fmt::join(procedures, ", "),
                                    fmt::join(gaps, "; ")));
    }
}

bool has_procedure(const Phase& phase, std::string_view name) {
    return std::ranges::any_of(phase.all_tests(),
                               [&](const Test& test) { return test.procedure->name == name; });
}

// A value that a phase states is measured there, or in a phase that states the same.
template <typename T>
void add_unmeasured(Names& lines, const Plan& plan, T Expectations::*value, const char* key,
                    const char* procedure) {
    Names phases;
    for (const Phase& phase : plan.phases) {
        const auto is_stated = [&](const Expectations& own) {
            return own.*value != Expectations{}.*value;
        };
        const auto measures_it = [&](const Phase& other) {
            return has_procedure(other, procedure) &&
                   std::ranges::equal(phase.expected, other.expected, {}, value, value);
        };
        if (std::ranges::any_of(phase.expected, is_stated) &&
            std::ranges::none_of(plan.phases, measures_it))
            phases.push_back(phase.name);
    }
    if (phases.empty()) return;
    lines.push_back(fmt::format("In phase {}, the plan states expect.{}, which only {} measures.",
                                fmt::join(phases, ", "), key, procedure));
}

void add_unused_shares(Names& lines, const Plan& plan) {
    for (const Phase& phase : plan.phases) {
        std::set<unsigned> unused;
        for (const Expectations& expected : phase.expected) {
            for (const auto& [priority, share] : expected.shares) unused.insert(priority);
        }
        for (const Test& test : phase.checks) {
            for (const TrafficClass lossless : test.lossless) unused.erase(lossless.priority);
        }
        for (const TrafficClass other : {plan.setup.lossy, plan.setup.cnp})
            unused.erase(other.priority);
        for (const unsigned priority : unused)
            add_once(
                lines,
                fmt::format("Priority {} has a share, but no class of traffic to measure it with.",
                            priority));
    }
}

void add_gaps_of_plan(Names& lines, const Plan& plan) {
    std::vector<std::string_view> missing;
    for (const Procedure& procedure : procedures()) {
        const auto has_it = [&](const Phase& phase) {
            return has_procedure(phase, procedure.name);
        };
        if (std::ranges::none_of(plan.phases, has_it)) missing.push_back(procedure.name);
    }
    if (!missing.empty())
        lines.push_back(fmt::format("No phase has {}.", fmt::join(missing, ", ")));
    add_unmeasured(lines, plan, &Expectations::headroom_quanta, "headroom-quanta", "headroom");
    add_unmeasured(lines, plan, &Expectations::ecn, "ecn", "ecn-curve");
    add_unmeasured(lines, plan, &Expectations::watchdog, "watchdog", "watchdog");
    add_unmeasured(lines, plan, &Expectations::shares, "shares", "queue-shares");
    add_unused_shares(lines, plan);
}

}  // namespace

report::Table fault_table(const Run& run) {
    struct Entry {
        Names ports{};
        Names tests{};
        PortFault fault;
    };
    std::vector<Entry> entries;
    for (const PhaseRecord& phase : run.phases) {
        for (const Result& result : phase.results) {
            std::vector<PortFault> faults = result.faults;
            // A stored result may have only its reason.
            if (faults.empty() && result.verdict == Verdict::fail) faults = {{"", result.reason}};
            for (const PortFault& fault : faults) {
                const auto same = std::ranges::find_if(entries, [&](const Entry& entry) {
                    return entry.fault.what == fault.what && entry.fault.planned == fault.planned &&
                           (entry.fault.measured == fault.measured ||
                            entry.ports == Names{fault.port});
                });
                Entry& entry =
                    same != entries.end() ? *same : entries.emplace_back(Entry{.fault = fault});
                add_once(entry.ports, fault.port);
                add_once(entry.tests, result.name);
            }
        }
    }
    report::Table table{{{"Port", "What is wrong", "Planned", "Measured", "Found by"}}};
    for (const auto& [ports, tests, fault] : entries) {
        table.tones[{table.rows.size(), 0}] = report::Tone::bad;
        table.rows.push_back({fmt::to_string(fmt::join(ports, ", ")), fault.what, fault.planned,
                              fault.measured, fmt::to_string(fmt::join(tests, ", "))});
    }
    return table;
}

report::Table port_grid(const Run& run) {
    report::Table table{{{"Phase", "Procedure"}}};
    for (const PlannedPort& port : run.plan.ports) table.rows.front().push_back(port.name);
    for (const PhaseRecord& phase : run.phases) {
        for (const Row& row : rows_of(run, phase)) {
            std::vector<std::string> cells{phase.name, row.procedure};
            for (const PortVerdicts& port : row.ports) {
                const auto [text, tone] = cell_of(port);
                table.tones[{table.rows.size(), cells.size()}] = tone;
                cells.emplace_back(text);
            }
            table.rows.push_back(std::move(cells));
        }
    }
    return table;
}

std::vector<std::string> not_covered(const Run& run) {
    Names lines;
    for (const std::string& name : run.phases_to_run()) {
        const bool has_run = std::ranges::count(run.phases, name, &PhaseRecord::name) != 0;
        lines.push_back(fmt::format("Phase {} has not run{}.", name,
                                    has_run ? " with the plan as it is now" : ""));
    }
    for (const PhaseRecord& phase : run.phases) {
        if (!run.is_outdated(phase)) add_gaps_of_phase(lines, run, phase);
    }
    add_gaps_of_plan(lines, run.plan);
    return lines;
}

}  // namespace uroce::tester
