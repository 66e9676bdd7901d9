// All that came of running a plan, and the forms in which it is shown.
#pragma once

#include "common/report/page.hpp"
#include "lab/plan/plan.hpp"
#include "lab/procedures/calibration.hpp"
#include "lab/rotation/result.hpp"

namespace uroce::tester {

struct CommandRecord {
    std::string purpose;
    std::vector<std::string> words;
    std::string failure;  // empty if it succeeded
    std::string output;
};

struct PhaseRecord {
    std::string name;
    std::string fingerprint;  // of the plan's phase, as it was then
    std::string started;      // in UTC
    std::optional<std::uint64_t> seed;
    std::vector<CommandRecord> commands;
    std::vector<Result> results;
};

// The latest results of each of a plan's phases, which may be from several runs.
struct Run {
    const Plan& plan;
    std::string started;  // the latest of them, in UTC
    std::vector<PhaseRecord> phases;

    // The plan has changed since. Its failures stand, but its passes prove nothing.
    bool is_outdated(const PhaseRecord& phase) const;
    // Those with no results, or outdated ones.
    std::vector<std::string> phases_to_run() const;

    std::size_t count(Verdict verdict) const;
    Verdict worst_result() const;
    // Of the whole plan.
    Verdict verdict() const;
    // As in "Sign-off (rehearsal on the switch model): fail".
    std::string headline() const;
    // As in "11 passed, 0 failed, 1 inconclusive".
    std::string tally() const;
};

inline constexpr std::string_view virtual_testbed = "virtual time";
std::string testbed_of(const Plan& plan);

// Its "format_version" changes when a member is removed or changes its meaning.
std::string to_json(const Run& run);
std::string to_junit(const Run& run);
std::string to_html(const Run& run);
// For a terminal.
std::string to_text(const Run& run);

// What an earlier run has written.
struct StoredRun {
    std::string testbed;
    std::vector<PhaseRecord> phases;
};
// Nothing, if it is no results file that this version can read.
std::optional<StoredRun> stored_run_from_json(const std::string& text);

// One row for each fault, with the ports that have it.
report::Table fault_table(const Run& run);
// A row for each procedure of each phase, and a column for each port.
report::Table port_grid(const Run& run);
// A sentence for each thing that the results do not show.
std::vector<std::string> not_covered(const Run& run);

report::Table verdict_table(const Run& run);
report::Table calibration_table(const Plan& plan, const std::vector<Measurement>& measurements);
// In aligned columns, for a terminal.
std::string to_text(const report::Table& table);

std::string to_text(const Figure& figure);
// As a shell would take it.
std::string to_text(const std::vector<std::string>& words);

// With U+FFFD for whatever is not UTF-8.
std::string as_utf8(const std::string& bytes);

}  // namespace uroce::tester
