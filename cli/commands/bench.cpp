#include <fmt/core.h>

#include <algorithm>

#include "cli/bench/doubts.hpp"
#include "cli/bench/measuring.hpp"
#include "cli/bench/output.hpp"
#include "cli/bench/presentation.hpp"
#include "cli/bench/remote.hpp"
#include "cli/commands/commands.hpp"
#include "cli/failure.hpp"
#include "common/os/files.hpp"

namespace uroce::cli::bench {
namespace {

void check_settings(const Settings& settings) {
    if ((settings.mtu & (settings.mtu - 1)) != 0) {
        throw Failure("--mtu is a path MTU; give 256, 512, 1024, 2048 or 4096");
    }
    if (std::max(settings.cq_moderation, settings.post_list) > settings.tx_depth) {
        throw Failure("--tx-depth must be at least --cq-moderation and --post-list");
    }
    if (settings.post_list > 1 && settings.post_list % settings.cq_moderation != 0) {
        throw Failure(fmt::format("--post-list must be a multiple of --cq-moderation, which is {}",
                                  settings.cq_moderation));
    }
}

Run perform(const Options& options) {
    const std::vector<Result> cases = plan(options);
    const bool needs_devices = std::ranges::any_of(cases, [](const Result& result) {
        return find_test(result.measured.test)->tool == Tool::perftest;
    });
    Testbed testbed(options, needs_devices);
    Run run = measure(testbed, options, cases);
    if (run.label.empty()) run.label = options.device;
    const char* own_links = testbed.is_iwarp() ? "uroce's iWARP on loopback" : "uroce on a cable";
    if (run.label.empty()) run.label = needs_devices ? own_links : "baselines";
    return run;
}

int run_client(const Options& options) {
    check_settings(options.settings);
    const std::string stem = output_stem(options.output, "bench");
    const std::vector<Run> runs{perform(options)};
    const Run& run = runs.front();
    print_results(runs);
    write_reports(stem, to_json(run, doubts_about(run)), html_report(runs));
    const auto succeeded = [](const Result& result) { return result.error.empty(); };
    return run.complete && std::ranges::all_of(run.results, succeeded) ? 0 : 1;
}

}  // namespace

int run(const Options& options) {
    return with_interrupts_caught([&] {
        if (options.listen.empty()) return run_client(options);
        serve(options);
        return 0;
    });
}

int compare(const CompareOptions& options) {
    std::vector<Run> runs;
    std::map<std::string, int> uses;
    for (const std::string& file : options.files) ++uses[runs.emplace_back(load_run(file)).label];
    for (std::size_t i = 0; i < runs.size(); ++i) {
        if (uses[runs[i].label] > 1) runs[i].label = options.files[i];
    }
    if (options.html.ends_with(".json")) {
        throw Failure("--html " + options.html + " would overwrite results; end its name in .html");
    }
    print_results(runs);
    if (!options.html.empty()) write_file(options.html, html_report(runs));
    return 0;
}

}  // namespace uroce::cli::bench
