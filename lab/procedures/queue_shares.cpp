// Two classes at a time contend for the receiver's link, each with enough to fill it. The load has
// first taken all the buffer that the switch gives it.
#include <fmt/format.h>

#include <cmath>

#include "lab/procedures/procedure.hpp"

namespace uroce::tester {
namespace {

// Unless the plan states its shares, a class with less than this is starved.
constexpr double least_lossless_share = 0.1, least_cnp_share = 0.02;
// A buffer is given at most this many times the test's duration to fill.
constexpr int longest_filling = 4;
constexpr unsigned samples = 10;

struct Contender {
    TrafficClass traffic_class;
    std::string label;
    double least_share = 0;
};

std::optional<double> planned_share(const Expectations& expected, unsigned own, unsigned other) {
    if (!expected.shares.contains(own) || !expected.shares.contains(other)) return std::nullopt;
    const QueueShare& ours = expected.shares.at(own);
    const QueueShare& theirs = expected.shares.at(other);
    if (ours.strict && theirs.strict) return own > other ? 1 : 0;
    if (ours.strict || theirs.strict) return ours.strict ? 1 : 0;
    return ours.share / (ours.share + theirs.share);
}

// As a multiple of the receiver's rate.
double most_offered(const Trial& trial) {
    return trial.setup().total_rate(trial.turn.senders) / trial.rate(trial.turn.receiver);
}

// Together the flows offer `times` the receiver's rate.
void offer(Trial& trial, const std::vector<Flow>& flows, double times) {
    for (const Flow& flow : flows) {
        trial.start_stream(
            flow, {.bits_per_second = trial.rate(flow.from) * times / most_offered(trial)});
    }
}

// A class that got all it asked for shows nothing of the scheduler, unless that was the whole link.
bool was_held_back(const Trial& trial, const Window& window, const std::vector<Flow>& flows) {
    const double received = window.received_bits_per_second(flows);
    return received < 0.98 * window.sent_bits_per_second(flows) ||
           received > 0.9 * trial.rate(trial.turn.receiver) ||
           std::ranges::any_of(flows, [&](const Flow& flow) {
               return std::ranges::count(trial.test.lossless, flow.traffic_class) != 0 &&
                      window.paused_share(flow.from) > 0;
           });
}

// Returns the share that `own` got.
double run_contest(Trial& trial, const Contender& own, const Contender& load) {
    const unsigned receiver = trial.turn.receiver;
    const Expectations& expected = trial.expected(receiver);
    trial.start_over();
    for (const TrafficClass lossless : trial.test.lossless)
        trial.order_all([lossless](TesterPort& port) { port.obey_too(lossless.priority); });
    const std::vector<Flow> load_flows =
        trial.add_flow_from_each_sender(load.traffic_class, load.label);
    const std::vector<Flow> own_flows =
        trial.add_flow_from_each_sender(own.traffic_class, own.label);
    const double asked = std::min(most_offered(trial) - 1, 1.0);
    const Time began = trial.now(receiver);
    offer(trial, load_flows, 1 + asked);
    trial.await_arrivals(load_flows);
    const Time crossing = trial.now(receiver) - began;
    trial.run_until([&] { return trial.is_held(trial.first_sender()); },
                    std::min(time_for(expected.buffer_bytes, trial.rate(receiver)),
                             longest_filling * trial.duration()));
    offer(trial, load_flows, 1);
    offer(trial, own_flows, asked);
    // On long cables the contender is slow to arrive, and pauses come and go slowly.
    const Time duration = std::max(trial.duration(), 8 * crossing);
    trial.run(duration / 4);
    Timeline timeline(trial);
    const Window window = timeline.window(0, timeline.record(duration, samples));
    trial.empty_queues();

    const double carried = window.received_bits_per_second(trial.flows());
    if (carried == 0) throw Inconclusive("nothing arrived");
    const double share = window.received_bits_per_second(own_flows) / carried;
    const std::optional<double> stated =
        planned_share(expected, own.traffic_class.priority, load.traffic_class.priority);
    const std::string planned =
        stated ? percent_text(*stated) : "at least " + percent_text(own.least_share);
    const std::string subject = fmt::format("{} against {}", own.label, load.label);
    trial.add_figure("share of " + subject, 100 * share, "%", planned);

    // Each side is judged against its own share, to no finer than a hundredth of the link.
    const double due = stated.value_or(own.least_share);
    const double leeway =
        stated ? std::max(trial.test.tolerance * std::min(due, 1 - due), 0.01) : 0;
    const bool too_little = share < std::min(due, asked) - leeway;
    const bool is_wrong = too_little || (stated && share > due + leeway);
    if (!was_held_back(trial, window, too_little ? own_flows : load_flows)) {
        throw Inconclusive(fmt::format("the tester offered only {}, so {} did not contend",
                                       rate_text(window.sent_bits_per_second(trial.flows())),
                                       subject));
    }
    if (asked < due) {
        trial.outcome.gap = fmt::format("the other ports can claim only {} of its link for {}",
                                        percent_text(asked), own.label);
    }
    if (!is_wrong) return share;
    timeline.draw(trial.outcome, subject);
    trial.report_flows();
    const std::string what =
        stated
            ? fmt::format("{} leaves {} {} than the planned share", load.label, own.label,
                          too_little ? "less" : "more")
            : fmt::format(
                  "{} starves {}: priority {} is strict, or far outweighs {}; if that is meant, "
                  "state expect.shares",
                  load.label, own.label, load.traffic_class.priority, own.traffic_class.priority);
    trial.fail_unless_late(window,
                           {{receiver}, what, planned + " of the link", percent_text(share)},
                           std::abs(share - due) / std::max(share, due));
    return share;
}

}  // namespace

void run_queue_shares(Trial& trial) {
    const Contender lossless{trial.lossless(), "lossless traffic", least_lossless_share};
    const Contender cnp{trial.setup().cnp, "CNPs", least_cnp_share};
    const Contender lossy{trial.setup().lossy, "lossy load"};
    std::vector contests{std::pair(lossless, lossy), {cnp, lossy}, {cnp, lossless}};
    for (const TrafficClass other : trial.test.lossless)
        contests.push_back({lossless, {other, fmt::format("load on priority {}", other.priority)}});
    std::vector<std::string> findings;
    for (const auto& [own, load] : contests) {
        if (trial.has_failed() || own.traffic_class.priority == load.traffic_class.priority)
            continue;
        findings.push_back(fmt::format("{} {} against {}", own.label,
                                       percent_text(run_contest(trial, own, load)), load.label));
    }
    trial.conclude(fmt::format("{}", fmt::join(findings, ", ")));
}

}  // namespace uroce::tester
