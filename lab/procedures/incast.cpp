// Several senders to one receiver: held back by PFC alone, by DCQCN, and with flows that join late.
#include <fmt/core.h>

#include <cmath>
#include <map>

#include "common/report/text.hpp"
#include "lab/procedures/procedure.hpp"

namespace uroce::tester {
namespace {

constexpr unsigned samples = 60;
constexpr double converged_within = 0.1;
// DCQCN's rates swing, so convergence is judged on the mean of a few samples.
constexpr std::size_t smoothing_samples = 4;

struct Shares {
    double total = 0;
    double jain_index = 0;

    // Of the flow that is furthest from its fair share.
    const Flow* worst = nullptr;
    double worst_rate = 0;
    double worst_due = 0;
    double worst_deviation = 0;
};

// Links of different rates have different thresholds and start DCQCN differently, so a flow is
// compared only with those from links like its own.
double fair_share(const Trial& trial, const Window& window, const Flow& flow) {
    std::vector<Flow> peers = trial.flows();
    std::erase_if(peers,
                  [&](const Flow& peer) { return trial.rate(peer.from) != trial.rate(flow.from); });
    return std::max(window.received_bits_per_second(peers) / static_cast<double>(peers.size()),
                    1.0);
}

Shares shares_in(const Trial& trial, const Window& window) {
    const std::vector<Flow>& flows = trial.flows();
    Shares shares{.total = window.received_bits_per_second(flows), .worst = &flows.front()};
    if (shares.total == 0) return {.worst = shares.worst, .worst_deviation = 1};
    double squares = 0;
    std::map<double, double> due_by_link_rate;
    for (const Flow& flow : flows) {
        const double rate = window.received_bits_per_second(flow);
        double& due = due_by_link_rate[trial.rate(flow.from)];
        if (due == 0) due = fair_share(trial, window, flow);
        squares += rate * rate;
        if (std::abs(rate / due - 1) < shares.worst_deviation) continue;
        shares.worst = &flow;
        shares.worst_rate = rate;
        shares.worst_due = due;
        shares.worst_deviation = std::abs(rate / due - 1);
    }
    shares.jain_index = shares.total * shares.total / static_cast<double>(flows.size()) / squares;
    return shares;
}

Fault unfairness(const Shares& shares, Ports suspects, const char* cause) {
    const std::string got = rate_text(shares.worst_rate);
    const std::string due = rate_text(shares.worst_due);
    return {std::move(suspects),
            fmt::format("the flow from {} got {} where a fair share is {}: {}", shares.worst->name,
                        got, due, cause),
            due, got};
}

std::uint64_t pauses_to_senders(const Trial& trial) {
    std::uint64_t pauses = 0;
    for (const unsigned port : trial.turn.senders) pauses += trial.pauses_at(port);
    return pauses;
}

// Ends the traffic, and reports what all three procedures have in common.
Shares finish(Trial& trial, const Timeline& timeline, const Window& settled) {
    trial.stop_traffic();
    trial.drain(trial.flows());
    timeline.draw(trial.outcome);
    trial.report_flows();
    Shares shares = shares_in(trial, settled);
    trial.add_figure("settled rate of all flows", shares.total / 1e9, "Gb/s");
    trial.add_figure("furthest from a fair share", 100 * shares.worst_deviation, "%");
    trial.add_figure("Jain's index", shares.jain_index);
    trial.add_count("pauses", pauses_to_senders(trial));
    trial.add_count("lost", trial.missing(trial.flows()), "frames");
    trial.expect_no_loss(trial.flows());
    return shares;
}

// With no pause and no loss, the queue never grew deep enough to show what the switch would do.
void require_deep_queue(const Trial& trial, const Window& window) {
    if (trial.has_failed() || pauses_to_senders(trial) != 0) return;
    const double offered = window.sent_bits_per_second(trial.flows());
    if (offered > 1.05 * trial.rate(trial.turn.receiver)) {
        throw Inconclusive(
            "the switch's buffer took the whole incast; give the test a longer duration");
    }
    throw Inconclusive(fmt::format("the tester offered only {}, which does not congest the link",
                                   rate_text(offered)));
}

void judge_signals(Trial& trial, const Window& whole) {
    const std::uint64_t marks = trial.total(trial.flows(), &FlowCounts::marked);
    const std::uint64_t cnps = trial.total(trial.flows(), &FlowCounts::cnps_received);
    trial.add_count("marked", marks, "frames");
    trial.add_count("CNPs", cnps);
    if (marks == 0) {
        require_deep_queue(trial, whole);
        trial.fail(
            {{trial.turn.receiver},
             "no frame was marked under congestion: ECN is off, or Kmin is above the PFC "
             "threshold",
             "marks",
             fmt::format("none in {} frames", trial.total(trial.flows(), &FlowCounts::received))});
    } else if (cnps == 0) {
        trial.fail({{trial.turn.receiver},
                    fmt::format("frames were marked, but no CNP got back: the switch drops DSCP {}",
                                trial.setup().cnp.dscp),
                    "CNPs",
                    fmt::format("none for {} marks", marks)});
    }
}

double rise_in(const Window& window, const Flow& flow, std::uint64_t FlowCounts::*count) {
    return static_cast<double>(window.last.at(flow.to).flow(flow.number).*count -
                               window.first.at(flow.to).flow(flow.number).*count);
}

// A switch that marks nearly every frame while it pauses can do no more to slow the senders.
void require_scarce_marks(const Trial& trial, const Timeline& timeline, std::size_t first,
                          std::size_t last) {
    constexpr double nearly_all = 0.9;
    double marked = 0;
    double received = 0;
    for (std::size_t sample = first; sample < last; ++sample) {
        const Window window = timeline.window(sample, sample + 1);
        const auto was_paused = [&](unsigned port) { return window.paused_share(port) > 0; };
        if (std::ranges::none_of(trial.turn.senders, was_paused)) continue;
        for (const Flow& flow : trial.flows()) {
            marked += rise_in(window, flow, &FlowCounts::marked);
            received += rise_in(window, flow, &FlowCounts::received);
        }
    }
    if (trial.has_failed() || marked <= nearly_all * received) return;
    throw Inconclusive(fmt::format(
        "the switch marked {:.0f}% of the frames while it paused, and the tester's DCQCN had not "
        "settled; give the test a longer duration, or fewer flows",
        100 * marked / received));
}

// A receiver that marks too little has all its senders paused. Otherwise their thresholds differ.
Ports suspects_of_pauses(const Trial& trial, const Window& settled) {
    const auto paused = [&](unsigned port) { return settled.paused_share(port); };
    const auto [least, most] = std::ranges::minmax(trial.turn.senders, {}, paused);
    return paused(least) > paused(most) / 10 ? Ports{trial.turn.receiver, most} : Ports{most};
}

bool has_mixed_rates(const Trial& trial) {
    return std::ranges::any_of(trial.turn.ports(), [&](unsigned port) {
        return trial.rate(port) != trial.rate(trial.turn.receiver);
    });
}

// A switch makes DCQCN unfair by pausing the senders, or by marking their frames unequally.
// Otherwise the rates are the tester's own doing.
void judge_unfairness(Trial& trial, const Window& settled, const Shares& shares) {
    constexpr double most_deviations = 5;
    if (trial.has_failed()) return;
    double marked = 0;
    double received = 0;
    for (const Flow& flow : trial.flows()) {
        if (settled.paused_share(flow.from) > 0) {
            return trial.fail_unless_late(
                settled,
                unfairness(
                    shares, suspects_of_pauses(trial, settled),
                    "PFC sets the shares, since ECN marks too little below the PFC threshold"));
        }
        marked += rise_in(settled, flow, &FlowCounts::marked);
        received += rise_in(settled, flow, &FlowCounts::received);
    }
    for (const Flow& flow : trial.flows()) {
        const double expected =
            marked * rise_in(settled, flow, &FlowCounts::received) / std::max(received, 1.0);
        if (std::abs(rise_in(settled, flow, &FlowCounts::marked) - expected) >
            most_deviations * std::sqrt(expected + 1) + expected / 2) {
            return trial.fail_unless_late(settled,
                                          unfairness(shares, {trial.turn.receiver, flow.from},
                                                     "the switch marks the flows unequally"));
        }
    }
    if (has_mixed_rates(trial)) return;  // DCQCN itself favours the faster link
    throw Inconclusive(unfairness(shares, {},
                                  "but the switch treated the flows alike; give the tester's DCQCN "
                                  "a longer duration")
                           .what);
}

// From when the later flows joined until all stay near a fair share.
std::optional<Time> convergence(const Trial& trial, const Timeline& timeline, std::size_t joined,
                                std::size_t last) {
    std::optional<Time> time;
    for (std::size_t end = last; end >= joined + smoothing_samples; --end) {
        const std::size_t begin = end - smoothing_samples;
        if (shares_in(trial, timeline.window(begin, end)).worst_deviation > converged_within) break;
        time = timeline.between(joined, begin, trial.turn.receiver);
    }
    return time;
}

}  // namespace

void run_incast_pfc(Trial& trial) {
    trial.add_flow_from_each_sender(trial.lossless());
    Timeline timeline(trial);
    for (const Flow& flow : trial.flows()) {
        const double load = trial.test.load;
        trial.start_stream(flow, {.bits_per_second = load < 1 ? load * trial.rate(flow.from) : 0});
    }
    const std::size_t last = timeline.record(trial.duration(), samples);
    const Window settled = timeline.window(last / 5, last);
    const Shares shares = finish(trial, timeline, settled);
    require_deep_queue(trial, settled);
    if (trial.has_failed()) return;
    if (shares.worst_deviation > trial.test.tolerance) {
        Ports suspects{shares.worst->from};
        for (const Flow& flow : trial.flows()) {
            if (flow.from != suspects.front()) suspects.push_back(flow.from);
            if (settled.paused_share(flow.from) > 0) continue;
            trial.require_load(flow, settled.sent_bits_per_second(flow),
                               fair_share(trial, settled, flow));
        }
        trial.fail_unless_late(
            settled, unfairness(shares, suspects, "the ports' PFC thresholds or weights differ"));
    }
    trial.conclude(fmt::format("no loss at {}, with {} pauses; shares within {:.1f}%",
                               rate_text(shares.total), pauses_to_senders(trial),
                               100 * shares.worst_deviation));
}

void run_incast_dcqcn(Trial& trial) {
    trial.add_flow_from_each_sender(trial.lossless());
    trial.connect(trial.flows(), true, trial.setup().timing.patience);
    Timeline timeline(trial);
    for (const Flow& flow : trial.flows()) trial.start_work(flow);
    // Many senders take longer to settle.
    const std::size_t stretch = trial.test.rotates ? 1 + trial.turn.senders.size() / 12 : 1;
    const std::size_t last = timeline.record(trial.duration() * static_cast<int>(stretch), samples);
    const Window settled = timeline.window(last / 2, last);
    const Shares shares = finish(trial, timeline, settled);
    judge_signals(trial, timeline.window(0, last));

    const unsigned most_paused = std::ranges::max(
        trial.turn.senders, {}, [&](unsigned port) { return settled.paused_share(port); });
    const double paused = settled.paused_share(most_paused);
    const std::string planned = "at most " + percent_text(trial.test.tolerance);
    trial.add_figure("time paused, once settled", 100 * paused, "%", planned);
    if (paused > trial.test.tolerance) {
        require_scarce_marks(trial, timeline, last / 2, last);
        trial.fail_unless_late(
            settled, {suspects_of_pauses(trial, settled),
                      fmt::format("{} was still paused under DCQCN: ECN marks too little below the "
                                  "PFC threshold",
                                  trial.name(most_paused)),
                      "paused " + planned, percent_text(paused)});
    }
    trial.conclude(fmt::format(
        "no loss at {}, with {} marks, {} CNPs and {} pauses", rate_text(shares.total),
        trial.total(trial.flows(), &FlowCounts::marked),
        trial.total(trial.flows(), &FlowCounts::cnps_received), pauses_to_senders(trial)));
}

// The later flows all come from one port. PFC alone is fair to ports, so it cannot pass this.
void run_fairness(Trial& trial) {
    const std::vector<unsigned>& senders = trial.turn.senders;
    // A turn has more than two senders only if it needs them all.
    const auto least = static_cast<unsigned>(trial.test.rotates ? senders.size() - 1 : 1);
    const unsigned count = std::max(trial.test.flows, least);
    for (unsigned i = 0; i < 2 * count; ++i) {
        trial.add_flow(i < count ? senders[i % senders.size()] : senders.back(),
                       trial.turn.receiver, trial.lossless(), fmt::format("QP {}", i + 1));
    }
    trial.connect(trial.flows(), true, trial.setup().timing.patience);
    Timeline timeline(trial);
    for (unsigned i = 0; i < count; ++i) trial.start_work(trial.flows()[i]);
    const std::size_t joined = timeline.record(trial.duration() / 5, samples / 4);
    for (unsigned i = count; i < 2 * count; ++i) trial.start_work(trial.flows()[i]);
    const std::size_t last = timeline.record(trial.duration() * 4 / 5, samples);
    const Window settled = timeline.window(last - samples / 2, last);
    const Shares shares = finish(trial, timeline, settled);
    judge_signals(trial, timeline.window(0, last));

    const std::optional<Time> converged = convergence(trial, timeline, joined, last);
    if (converged)
        trial.add_figure("time until all stay within 10%", 1e3 * seconds_in(*converged), "ms");
    if (shares.worst_deviation > trial.test.tolerance) {
        require_scarce_marks(trial, timeline, last - samples / 2, last);
        judge_unfairness(trial, settled, shares);
        return trial.conclude(
            "the switch marked all flows alike and paused none, though their "
            "links' rates differ");
    }
    trial.conclude(fmt::format(
        "{} flows within {:.0f}% of a fair share; {}", 2 * count, 100 * shares.worst_deviation,
        converged ? "within 10% after " + report::figure(1e3 * seconds_in(*converged)) + " ms"
                  : "they did not stay within 10%"));
}

}  // namespace uroce::tester
