// All that came of running a plan, and the forms in which it is shown.
#pragma once

#include "lab/plan/plan.hpp"
#include "lab/procedures/calibration.hpp"
#include "lab/procedures/result.hpp"
#include "report/page.hpp"

namespace uroce::tester {

struct CommandRecord {
    std::string purpose;
    std::vector<std::string> words;
    std::string failure;  // empty if it succeeded
    std::string output;
};

struct PhaseRecord {
    std::string name;
    std::vector<CommandRecord> commands;
    std::vector<Result> results;
};

struct Run {
    const Plan& plan;
    std::string started;  // in UTC
    std::vector<PhaseRecord> phases;

    std::size_t count(Verdict verdict) const;
    Verdict verdict() const;
    // As in "11 passed, 0 failed, 1 inconclusive".
    std::string tally() const;
    std::string testbed() const;
};

// Its "format_version" changes when a member is removed or changes its meaning.
std::string to_json(const Run& run);
std::string to_junit(const Run& run);
std::string to_html(const Run& run);

report::Table verdict_table(const Run& run);
report::Table calibration_table(const Plan& plan, const std::vector<Measurement>& measurements);
// In aligned columns, for a terminal.
std::string to_text(const report::Table& table);

std::string to_text(const Figure& figure);
// As a shell would take it.
std::string to_text(const std::vector<std::string>& words);

// The file of `uroce lab calibrate`. Reading leaves out what was measured with other devices or at
// another rate or size, and throws toml_file::Mistake.
std::string calibration_to_json(const Plan& plan, const std::vector<Measurement>& measurements);
std::vector<Measurement> calibration_from_json(const Plan& plan, const std::string& text);

// With U+FFFD for whatever is not UTF-8.
std::string as_utf8(const std::string& bytes);

}  // namespace uroce::tester
