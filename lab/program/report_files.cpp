#include "lab/program/report_files.hpp"

#include <filesystem>

#include "common/os/files.hpp"

namespace uroce::tester {
namespace {

constexpr std::size_t most_results_mebibytes = 512;

using Format = std::pair<const char*, std::string (*)(const Run&)>;
constexpr std::array<Format, 3> formats{
    {{".json", to_json}, {".xml", to_junit}, {".html", to_html}}};

struct Stored {
    bool exists = false;
    std::optional<StoredRun> run;

    bool may_be_real() const { return exists && (!run || run->testbed != virtual_testbed); }
};

Stored read_stored(const std::string& stem) {
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(stem + ".json", ignored)) return {};
    const std::string text = read_file(stem + ".json", true, most_results_mebibytes);
    return {!text.empty(), stored_run_from_json(text)};
}

// A test that did not run this time has not refuted its failure.
void keep_failures(PhaseRecord& latest, const PhaseRecord& earlier) {
    constexpr std::string_view mark = "in an earlier run, ";
    for (Result& result : latest.results) {
        const auto before = std::ranges::find(earlier.results, result.name, &Result::name);
        if (!result.turns.empty() || before == earlier.results.end() ||
            before->verdict != Verdict::fail)
            continue;
        result = *before;
        if (!result.reason.starts_with(mark)) result.reason.insert(0, mark);
    }
}

}  // namespace

ReportFiles::ReportFiles(const Plan& plan, const std::string& output, bool runs_every_phase) {
    const std::string own_stem = std::filesystem::path(plan.path).stem();
    stem_ = output.empty() ? own_stem + "-results" : output;
    Stored stored = read_stored(stem_);
    if (plan.is_virtual() && output.empty() && stored.may_be_real())
        stored = read_stored(stem_ = own_stem + "-rehearsal");

    const std::string advice = "; move it away, or give another --output";
    if (stored.exists && !stored.run && (plan.is_virtual() || !runs_every_phase))
        throw Mistake(stem_ + ".json is not a results file that this uroce can read" + advice);
    if (plan.is_virtual() && stored.may_be_real())
        throw Mistake(stem_ + ".json is of a real run, which a rehearsal must not replace" +
                      advice);
    for (const Format& format : formats) check_replaceable(stem_ + format.first);
}

// The file is read again, since another run may have ended while this one ran.
void ReportFiles::add_earlier_phases(Run& run) {
    Stored stored = read_stored(stem_);
    while (run.plan.is_virtual() && stored.may_be_real())
        stored = read_stored(stem_ += "-rehearsal");
    if (!stored.run || stored.may_be_real() == run.plan.is_virtual()) return;

    std::vector<PhaseRecord> all;
    for (const Phase& phase : run.plan.phases) {
        const auto earlier = std::ranges::find(stored.run->phases, phase.name, &PhaseRecord::name);
        const auto latest = std::ranges::find(run.phases, phase.name, &PhaseRecord::name);
        const bool has_earlier = earlier != stored.run->phases.end();
        if (latest != run.phases.end()) {
            all.push_back(*latest);
            if (has_earlier) keep_failures(all.back(), *earlier);
        } else if (has_earlier) {
            all.push_back(*earlier);
        }
    }
    run.phases = std::move(all);
}

void ReportFiles::write(const Run& run) const {
    try {
        for (const Format& format : formats) replace_file(stem_ + format.first, format.second(run));
    } catch (const Mistake& mistake) {
        throw std::runtime_error(mistake.what());  // it is not the plan's
    }
}

}  // namespace uroce::tester
