// Offers a port more than it is planned to carry, and measures what it does carry.
#include <fmt/core.h>

#include <cmath>

#include "lab/procedures/procedure.hpp"

namespace uroce::tester {
namespace {

constexpr unsigned samples = 9;
// A port that carried less than this of what it was offered was full.
constexpr double nearly_all = 0.9;

// A stall of the tester or the switch spoils a sample or two, and the median leaves them out.
double median_rate(const Trial& trial, const Timeline& timeline) {
    std::array<double, samples> rates{};
    for (unsigned sample = 0; sample < samples; ++sample)
        rates[sample] = timeline.window(sample, sample + 1).received_bits_per_second(trial.flows());
    std::ranges::sort(rates);
    return rates[samples / 2];
}

}  // namespace

void run_port_rate(Trial& trial) {
    const unsigned receiver = trial.turn.receiver;
    const double planned = trial.rate(receiver);
    const double most_offered = trial.setup().total_rate(trial.turn.senders);
    for (const Flow& flow : trial.add_flow_from_each_sender(trial.setup().lossy))
        trial.start_stream(flow,
                           {.bits_per_second = trial.rate(flow.from) > planned ? 2 * planned : 0});
    trial.await_arrivals(trial.flows());
    Timeline timeline(trial);
    const Window window = timeline.window(0, timeline.record(trial.duration(), samples));
    trial.empty_queues();

    const double rate = median_rate(trial, timeline);
    const double offered = window.sent_bits_per_second(trial.flows());
    const double error = std::abs(rate / planned - 1);
    trial.add_figure("rate", rate / 1e9, "Gb/s", rate_text(planned));
    trial.add_figure("offered", offered / 1e9, "Gb/s");
    trial.conclude("the port carries " + rate_text(rate));
    if (error <= trial.test.tolerance) return;

    if (rate > planned || rate < nearly_all * offered) {
        return trial.fail_unless_late(
            window,
            {{receiver},
             fmt::format("the port is {} than planned", rate > planned ? "faster" : "slower"),
             rate_text(planned),
             rate_text(rate),
             true},
            error);
    }
    if (rate < trial.setup().least_load * std::min(planned, most_offered)) {
        throw Inconclusive(fmt::format(
            "the senders offered only {} of {}: the tester is slow, or their own links are",
            rate_text(offered), rate_text(planned)));
    }
    trial.outcome.gap = fmt::format("it carried {}, and the other ports cannot fill its {}",
                                    rate_text(rate), rate_text(planned));
}

}  // namespace uroce::tester
