// The report that a person reads.
#include <fmt/core.h>

#include "lab/results/run.hpp"
#include "report/text.hpp"

namespace uroce::tester {
namespace {

report::Table port_table(const Plan& plan) {
    report::Table table{{{"Port", "Device", "Address", "Rank", "Sends (Gb/s)", "Receives (Gb/s)",
                          "Sends pauses", "Sees pauses", "Reaction (quanta)"}}};
    for (std::size_t i = 0; i < plan.ports.size(); ++i) {
        const PlannedPort& port = plan.ports[i];
        std::vector<std::string> row{port.name, port.description(), to_string(port.address),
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

void add_result(report::Page& page, const Result& result) {
    page.add_subheading(result.name + ": " + name_of(result.verdict));
    const std::string reason =
        result.reason + (result.attempts > 1 ? fmt::format(" (attempt {})", result.attempts) : "");
    result.verdict == Verdict::pass ? page.add_paragraph(reason) : page.add_warning(reason);
    if (!result.figures.empty()) {
        report::Table figures{{{"Figure", "Value"}}};
        for (const Figure& figure : result.figures)
            figures.rows.push_back({figure.name, to_text(figure)});
        page.add_table(figures);
    }
    if (!result.charts.empty()) page.add_charts(result.charts);
    if (!result.flows.empty()) page.add_table(flow_table(result));
}

}  // namespace

std::string to_html(const Run& run) {
    const Plan& plan = run.plan;
    report::Page page(plan.name + ": " + name_of(run.verdict()));
    page.add_paragraph(fmt::format(
        "{}. The plan {} ran at {} Gb/s on {}{}, from {}, with uroce " UROCE_VERSION ".",
        run.tally(), plan.path, plan.setup.link_bits_per_second / 1e9,
        plan.is_virtual() ? "the switch model in " : "",
        run.testbed() + (plan.is_virtual() ? fmt::format(" (seed {})", plan.seed) : ""),
        run.started));
    page.add_table(verdict_table(run));
    page.add_heading("The tester");
    page.add_table(port_table(plan));
    for (const PhaseRecord& phase : run.phases) {
        page.add_heading("Phase: " + phase.name);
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
