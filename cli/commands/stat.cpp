#include <iostream>

#include "cli/commands/commands.hpp"
#include "cli/stat/formats.hpp"
#include "cli/system/waiting.hpp"

namespace uroce::cli {
namespace {

// What was asked for by name must be there at the start, even if a watch may see it go.
void check_presence(const std::vector<Sample>& samples, const StatOptions& options) {
    if (options.name && !samples.front().link.error.empty())
        throw Failure(samples.front().link.error);
    if (options.name && options.priorities && samples.front().link.is_iwarp()) {
        throw Failure("--priorities means nothing for link " + *options.name +
                      ", since iWARP has none");
    }
    const auto has_qps = [](const Sample& sample) { return !sample.qps.empty(); };
    if (options.wants_one_qp() && std::ranges::none_of(samples, has_qps)) {
        throw Failure("there is no QP " + qpn_text(options.filter.number) +
                      " to show; `uroce stat --qps` lists them");
    }
}

void watch(std::vector<Sample> first, const StatOptions& options) {
    RateMeter meter(std::move(first));
    WatchTable table(options);
    Clock::time_point due = Clock::now();
    for (unsigned done = 0; options.count == 0 || done < options.count; ++done) {
        due += duration_of(options.interval_seconds);
        // After a stall it goes on from now, and does not hurry through what it missed.
        if (due < Clock::now()) due = Clock::now() + duration_of(options.interval_seconds);
        sleep_until(due);
        const std::vector<Interval> intervals = meter.advance(take_samples(options));
        options.json ? print_json_lines(intervals, options) : table.print(intervals);
        if (!std::cout.flush()) throw system_failure("cannot write the output");
    }
}

}  // namespace

int stat(const StatOptions& options) {
    if (options.watch) catch_interrupts();
    std::vector<Sample> samples = take_samples(options);
    check_presence(samples, options);
    if (options.watch) {
        try {
            watch(std::move(samples), options);
        } catch (const Interrupted&) {
            return 0;
        }
    } else if (options.prometheus) {
        print_prometheus(samples);
    } else if (options.json) {
        print_json(samples, options);
    } else {
        print_text(samples, options);
    }
    return 0;
}

}  // namespace uroce::cli
