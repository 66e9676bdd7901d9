// JUnit XML. An inconclusive test is an <error>, so that no CI system takes it for a pass.
#include <fmt/core.h>

#include "common/report/text.hpp"
#include "lab/results/run.hpp"

namespace uroce::tester {
namespace {

// XML has no way to write U+FFFE and U+FFFF.
std::string xml(const std::string& text) {
    std::string safe = report::escaped(as_utf8(text));
    for (const char* banned : {"\xef\xbf\xbe", "\xef\xbf\xbf"}) {
        for (std::size_t at = 0; (at = safe.find(banned, at)) != std::string::npos;)
            safe.replace(at, 3, "?");
    }
    return safe;
}

std::string test_case(const PhaseRecord& phase, const Result& result) {
    std::string body;
    if (result.verdict != Verdict::pass) {
        body = fmt::format(R"(<{} type="{}" message="{}"/>)",
                           result.verdict == Verdict::fail ? "failure" : "error",
                           name_of(result.verdict), xml(result.reason));
    }
    std::string output = result.reason + '\n';
    for (const Figure& figure : result.figures)
        output += figure.name + ": " + to_text(figure) +
                  (figure.planned.empty() ? "" : "; planned: ") + figure.planned + '\n';
    return fmt::format(
        R"(<testcase classname="{}" name="{}" time="{:.6f}">{}<system-out>{}</system-out></testcase>)",
        xml(phase.name), xml(result.name), result.seconds, body, xml(output));
}

// Each phase that is still to run gets an inconclusive test that says so.
std::vector<PhaseRecord> with_phases_to_run(const Run& run) {
    std::vector<PhaseRecord> phases = run.phases;
    for (const std::string& name : run.phases_to_run()) {
        const auto outdated = std::ranges::find(phases, name, &PhaseRecord::name);
        (outdated != phases.end() ? *outdated : phases.emplace_back(name, "", run.started))
            .results.push_back({"the whole phase", "", Verdict::inconclusive,
                                "not run with the plan as it is now"});
    }
    return phases;
}

}  // namespace

std::string to_junit(const Run& run) {
    std::string text =
        fmt::format("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"{}\">\n",
                    xml(run.plan.name + (run.plan.is_virtual() ? " (rehearsal)" : "")));
    for (const PhaseRecord& phase : with_phases_to_run(run)) {
        const auto count = [&](Verdict verdict) {
            return std::ranges::count(phase.results, verdict, &Result::verdict);
        };
        text += fmt::format(
            R"(<testsuite name="{}" tests="{}" failures="{}" errors="{}" timestamp="{}">)",
            xml(phase.name), phase.results.size(), count(Verdict::fail),
            count(Verdict::inconclusive), xml(phase.started));
        for (const Result& result : phase.results) text += '\n' + test_case(phase, result);
        text += "\n<system-out>";
        for (const CommandRecord& command : phase.commands) {
            text +=
                xml("$ " + to_text(command.words) + '\n' + command.output + command.failure + '\n');
        }
        text += "</system-out>\n</testsuite>\n";
    }
    return text + "</testsuites>\n";
}

}  // namespace uroce::tester
