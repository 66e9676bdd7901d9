#include "cli/bench/measuring.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>
#include <iostream>
#include <set>

#include "cli/bench/doubts.hpp"
#include "cli/bench/presentation.hpp"
#include "cli/failure.hpp"
#include "common/base/text.hpp"
#include "common/report/text.hpp"

namespace uroce::cli::bench {
namespace {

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
void take_samples(Testbed& testbed, const Settings& settings, unsigned repeats, Run& run) {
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

}  // namespace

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

Run measure(Testbed& testbed, const Options& options, std::vector<Result> cases) {
    Run run{.label = options.label, .started = timestamp(), .results = std::move(cases)};
    Settings settings = options.settings;
    if (settings.mtu != 0 && testbed.is_iwarp())
        throw Failure("--mtu means nothing for an iWARP device, since TCP cuts its segments");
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
    if (run.client.contains("transport")) run.settings["transport"] = run.client["transport"];
    if (testbed.is_iwarp()) run.settings.erase("mtu");
    take_samples(testbed, settings, options.repeats, run);
    return run;
}

std::string timestamp() {
    return fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)));
}

int with_interrupts_caught(const std::function<int()>& command) {
    catch_interrupts();
    try {
        return command();
    } catch (const Interrupted&) {
        throw Failure("interrupted");
    } catch (const Disconnected& end) {
        throw Failure(end.cause);
    }
}

}  // namespace uroce::cli::bench
