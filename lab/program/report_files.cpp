#include "lab/program/report_files.hpp"

#include <filesystem>

#include "toml_file/files.hpp"

namespace uroce::tester {
namespace {

using toml_file::Mistake;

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
    const std::string text = toml_file::read_text(stem + ".json", true, most_results_mebibytes);
    return {!text.empty(), stored_run_from_json(text)};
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
    for (const Format& format : formats) toml_file::check_writable(stem_ + format.first);
}

// The file is read again, since another phase may have ended while this one ran.
void ReportFiles::add_earlier_phases(Run& run) const {
    std::optional<StoredRun> stored = read_stored(stem_).run;
    if (!stored || stored->name != as_utf8(run.plan.name) ||
        (stored->testbed == virtual_testbed) != run.plan.is_virtual()) {
        return;
    }
    std::vector<PhaseRecord> all;
    for (const Phase& phase : run.plan.phases) {
        for (std::vector<PhaseRecord>* records : {&run.phases, &stored->phases}) {
            const auto found = std::ranges::find(*records, phase.name, &PhaseRecord::name);
            if (found == records->end()) continue;
            all.push_back(*found);
            break;
        }
    }
    run.phases = std::move(all);
}

void ReportFiles::write(const Run& run) const {
    try {
        for (const Format& format : formats)
            toml_file::write_text(stem_ + format.first, format.second(run));
    } catch (const Mistake& mistake) {
        throw std::runtime_error(mistake.what());  // it is not the plan's
    }
}

}  // namespace uroce::tester
