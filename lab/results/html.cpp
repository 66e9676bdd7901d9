// The report that a person reads.
#include <fmt/format.h>

#include "common/report/text.hpp"
#include "lab/results/run.hpp"

namespace uroce::tester {
namespace {

report::Table port_table(const Plan& plan) {
    report::Table table{{{"Port", "Device", "Address", "Link (Gb/s)", "Rank", "Sends (Gb/s)",
                          "Receives (Gb/s)", "Sends pauses", "Sees pauses", "Reaction (quanta)"}}};
    for (unsigned i = 0; i < plan.ports.size(); ++i) {
        const PlannedPort& port = plan.ports[i];
        std::vector<std::string> row{port.name, port.description(), to_string(port.address),
                                     fmt::format("{:g}", plan.setup.rate(i) / 1e9),
                                     std::to_string(port.rank)};
        const std::optional<Ability>& ability = plan.setup.ports[i].ability;
        if (!ability || !ability->sends_pauses || !ability->sees_pauses)
            table.flagged_rows.insert(i + 1);
        if (ability) {
            row.insert(row.end(),
                       {report::figure(ability->sends_bits_per_second / 1e9),
                        report::figure(ability->receives_bits_per_second / 1e9),
                        ability->sends_pauses ? "yes" : "no", ability->sees_pauses ? "yes" : "no",
                        std::to_string(ability->reaction_quanta)});
        }
        row.resize(table.rows.front().size(), "not calibrated");
        table.rows.push_back(std::move(row));
    }
    return table;
}

report::Table flow_table(const Result& result) {
    report::Table table{{{"Flow", "Frames sent", "Received", "Retransmitted", "Marked", "CNPs sent",
                          "CNPs received", "ACKs", "NAKs", "Messages", "Failed"}}};
    for (const auto& [name, sender, receiver] : result.flows) {
        table.rows.push_back({name});
        for (const std::uint64_t count :
             {sender.sent, receiver.received, sender.retransmitted, receiver.marked,
              receiver.cnps_sent, sender.cnps_received, sender.acks, sender.naks, sender.messages,
              sender.failed_messages}) {
            table.rows.back().push_back(std::to_string(count));
        }
    }
    return table;
}

// A row for each turn, and a column for each figure that the plan states.
report::Table turn_table(const Result& result) {
    report::Table table{{{"Receiver", "Senders", "Priority", "Verdict"}}};
    std::vector<std::string> names;
    for (const TurnResult& turn : result.turns) {
        for (const Figure& figure : turn.figures) {
            if (!figure.planned.empty() && std::ranges::count(names, figure.name) == 0)
                names.push_back(figure.name);
        }
    }
    table.rows.front().insert(table.rows.front().end(), names.begin(), names.end());
    table.rows.front().emplace_back("Why");
    for (const TurnResult& turn : result.turns) {
        std::vector<std::string> row{turn.receiver, fmt::to_string(fmt::join(turn.senders, ", ")),
                                     std::to_string(turn.lossless.priority), name_of(turn.verdict)};
        for (const std::string& name : names) {
            const auto figure = std::ranges::find(turn.figures, name, &Figure::name);
            row.push_back(figure == turn.figures.end()
                              ? ""
                              : to_text(*figure) + "; planned " + figure->planned);
        }
        row.push_back(turn.verdict == Verdict::pass && !names.empty() ? "" : turn.reason);
        if (turn.verdict != Verdict::pass) table.flagged_rows.insert(table.rows.size());
        table.rows.push_back(std::move(row));
    }
    return table;
}

// What a reader sees first.
void add_overview(report::Page& page, const Run& run) {
    constexpr std::size_t most_faults_first = 4;
    const report::Table faults = fault_table(run);
    report::Table first = faults;
    first.rows.resize(std::min(faults.rows.size(), 1 + most_faults_first));
    if (first.rows.size() > 1) page.add_table(first);
    page.add_grid(port_grid(run));
    page.add_paragraph(
        "ok: passed as ingress and as egress. in, out: tested only as ingress, or only as egress. "
        "?: inconclusive. -: not tested.");
    if (faults.rows.size() > first.rows.size()) {
        page.add_heading("All faults");
        page.add_table(faults);
    }
    const std::vector<std::string> gaps = not_covered(run);
    page.add_heading("Not covered");
    gaps.empty() ? page.add_paragraph("Nothing: every procedure has had every port in both roles.")
                 : page.add_list(gaps);
}

void add_result(report::Page& page, const Result& result) {
    page.add_subheading(result.name + ": " + name_of(result.verdict));
    const std::string reason =
        result.reason + (result.attempts > 1 ? fmt::format(" (attempt {})", result.attempts) : "");
    result.verdict == Verdict::pass ? page.add_paragraph(reason) : page.add_warning(reason);
    if (!result.figures.empty()) {
        report::Table figures{{{"Figure", "Measured", "Planned"}}};
        for (const Figure& figure : result.figures)
            figures.rows.push_back({figure.name, to_text(figure), figure.planned});
        page.add_table(figures);
    }
    if (result.turns.size() > 1) page.add_table(turn_table(result));
    if (!result.charts.empty()) page.add_charts(result.charts);
    if (!result.flows.empty()) page.add_table(flow_table(result));
}

}  // namespace

std::string to_html(const Run& run) {
    const Plan& plan = run.plan;
    report::Page page(run.headline());
    add_overview(page, run);
    page.add_heading("Verdicts");
    page.add_paragraph(
        fmt::format("{}. The plan {} ran on {}{}, with uroce " UROCE_VERSION ".", run.tally(),
                    plan.path, plan.is_virtual() ? "the switch model in " : "", testbed_of(plan)));
    page.add_table(verdict_table(run));
    page.add_heading("The tester");
    page.add_table(port_table(plan));
    for (const PhaseRecord& phase : run.phases) {
        page.add_heading("Phase: " + phase.name);
        page.add_paragraph("It began at " + phase.started +
                           (phase.seed ? fmt::format(", with seed {}.", *phase.seed) : "."));
        if (run.is_outdated(phase)) page.add_warning("It has not run with the plan as it is now.");
        for (const Result& result : phase.results) add_result(page, result);
        for (const CommandRecord& command : phase.commands) {
            page.add_subheading("Command: " + command.purpose);
            if (!command.failure.empty()) page.add_warning(command.failure);
            page.add_listing("$ " + to_text(command.words) + '\n' + command.output);
        }
    }
    return as_utf8(page.html());
}

}  // namespace uroce::tester
