#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>
#include <iostream>
#include <set>

#include "cli/bench/doubts.hpp"
#include "cli/bench/presentation.hpp"
#include "cli/bench/remote.hpp"
#include "cli/bench/testbed.hpp"
#include "cli/commands/commands.hpp"
#include "cli/failure.hpp"
#include "common/base/text.hpp"
#include "common/os/files.hpp"
#include "common/report/text.hpp"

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

bool is_chosen(const Test& test, const Options& options) {
    const bool by_default = options.tests.empty();
    if (!by_default && std::ranges::count(options.tests, test.name) == 0) return false;
    try {
        require_program(test);
        return true;
    } catch (const Failure& failure) {
        if (!by_default || test.tool == Tool::perftest) throw;
        std::cerr << "uroce: leaving out " << test.name << ": " << failure.what() << '\n';
        return false;
    }
}

// Each once, in a fixed order.
std::vector<std::string> chosen_memory(const Options& options) {
    std::vector<std::string> kinds;
    for (const std::string_view kind : memory::kinds) {
        if (std::ranges::count(options.memory, kind) != 0) kinds.emplace_back(kind);
    }
    return kinds;
}

std::vector<Result> plan(const Options& options) {
    std::vector<Result> results;
    for (const Test& test : tests) {
        if (!is_chosen(test, options)) continue;
        const bool many_qps = test.tool == Tool::perftest && !test.latency;
        const std::vector<unsigned>& sizes = test.latency ? options.latency_sizes : options.sizes;
        const std::vector<std::string> kinds =
            test.tool == Tool::perftest ? chosen_memory(options) : std::vector<std::string>(1);
        for (const unsigned qps :
             many_qps ? std::set(options.qps.begin(), options.qps.end()) : std::set{1U}) {
            for (const unsigned bytes : std::set(sizes.begin(), sizes.end())) {
                for (const std::string& kind : kinds) {
                    results.push_back({{std::string(test.name), bytes, qps, kind}});
                }
            }
        }
    }
    return results;
}

void take_sample(Testbed& testbed, const Settings& settings, Result& result) {
    const auto& [name, bytes, qps, kind] = result.measured;
    const Test* test = find_test(name);
    try {
        const double other_cores = testbed.cores_of_other_work();
        const auto [sample, reached] =
            testbed.take({test, bytes, qps, settings, kind == memory::shared});
        result.reached += reached;
        result.samples[metric::other_cores].push_back(other_cores);
        for (const auto& [metric, value] : sample) result.samples[metric].push_back(value);
        std::cerr << report::figure(sample.at(test->latency ? metric::mean : metric::gbps))
                  << (test->latency ? " us" : " Gb/s");
        if (!reached.way().empty()) std::cerr << ", " << reached.way();
        if (other_cores >= busy_cores)
            std::cerr << fmt::format(" (other work on {:.1f} cores)", other_cores);
        std::cerr << '\n';
    } catch (const Failure& failure) {
        result.error = failure.what();
        std::cerr << result.error << '\n';
    }
}

// Every case has its turn before any has its next, so a slow spell of the machine falls on all.
void measure(Testbed& testbed, const Settings& settings, unsigned repeats, Run& run) {
    try {
        for (unsigned repeat = 1; repeat <= repeats; ++repeat) {
            for (Result& result : run.results) {
                if (!result.error.empty()) continue;
                std::cerr << fmt::format("[{}/{}] {}: ", repeat, repeats,
                                         describe(result.measured));
                take_sample(testbed, settings, result);
            }
        }
        run.complete = true;
    } catch (const Interrupted&) {
        std::cerr << "interrupted\n";
    } catch (const Disconnected& end) {
        std::cerr << end.cause << '\n';
    }
}

Run perform(const Options& options) {
    Run run{.label = options.label,
            .started = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))),
            .results = plan(options)};
    const bool needs_devices = std::ranges::any_of(run.results, [](const Result& result) {
        return find_test(result.measured.test)->tool == Tool::perftest;
    });
    Testbed testbed(options, needs_devices);
    Settings settings = options.settings;
    if (settings.mtu == 0) settings.mtu = testbed.path_mtu();
    if (settings.mtu > testbed.path_mtu()) {
        throw Failure(fmt::format("--mtu {} is more than the devices take, which is {}",
                                  settings.mtu, testbed.path_mtu()));
    }
    run.client = testbed.client_facts();
    run.server = testbed.server_facts();
    run.settings = {{"repeats", std::to_string(options.repeats)},
                    {"machines", testbed.one_machine() ? "1" : "2"},
                    {"memory", comma_separated(chosen_memory(options))},
                    {"posting", "ibv_post_send"},
                    {"connection", "RC"}};
    for (const Knob& knob : knobs) run.settings[knob.name] = std::to_string(settings.*knob.member);
    if (run.label.empty()) run.label = options.device;
    if (run.label.empty()) run.label = needs_devices ? "uroce on a cable" : "baselines";
    measure(testbed, settings, options.repeats, run);
    return run;
}

// Found out now, and not after minutes of measuring.
void check_writable(const std::string& path) {
    const std::string folder = path.substr(0, path.rfind('/') + 1) + '.';
    if (::access(path.c_str(), W_OK) == 0) return;
    if (errno == ENOENT && ::access(folder.c_str(), W_OK) == 0) return;
    throw Failure(system_failure("cannot write " + path).what() +
                  std::string("; choose another --output"));
}

int run_client(const Options& options) {
    check_settings(options.settings);
    std::string stem = options.output.empty() ? fmt::format("uroce-bench-{:%Y%m%d-%H%M%S}",
                                                            fmt::gmtime(std::time(nullptr)))
                                              : options.output;
    if (stem.ends_with(".json") || stem.ends_with(".html")) stem.erase(stem.rfind('.'));
    for (const char* suffix : {".json", ".html"}) check_writable(stem + suffix);

    const std::vector<Run> runs{perform(options)};
    const Run& run = runs.front();
    print_results(runs);
    write_file(stem + ".json", to_json(run, doubts_about(run)));
    write_file(stem + ".html", html_report(runs));
    std::cout << fmt::format("\nWrote {0}.json and {0}.html\n", printable(stem));
    const auto succeeded = [](const Result& result) { return result.error.empty(); };
    return run.complete && std::ranges::all_of(run.results, succeeded) ? 0 : 1;
}

}  // namespace

int run(const Options& options) {
    catch_interrupts();
    try {
        if (options.listen.empty()) return run_client(options);
        serve(options);
        return 0;
    } catch (const Interrupted&) {
        throw Failure("interrupted");
    } catch (const Disconnected& end) {
        throw Failure(end.cause);
    }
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
