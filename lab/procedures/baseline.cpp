// One sender and one receiver, with no congestion: nothing at all should happen to the traffic.
#include <fmt/core.h>

#include <numeric>

#include "common/report/text.hpp"
#include "lab/procedures/procedure.hpp"

namespace uroce::tester {
namespace {

constexpr std::uint32_t small_message_bytes = 64;
constexpr std::uint64_t small_messages = 200;

// It gives up early on a QP that is losing frames, since the verdict is known by then.
void await_messages(Trial& trial, const Flow& flow, std::uint64_t messages) {
    trial.run_while_moving(
        [&] {
            const FlowCounts counts = trial.sender(flow);
            return counts.messages == messages || counts.retransmitted != 0;
        },
        [&] { return trial.sender(flow).sent + trial.receiver(flow).received; });
}

// Returns the median, in microseconds.
double report_latency(Trial& trial, std::vector<Time> latencies) {
    if (latencies.empty()) return 0;
    std::ranges::sort(latencies);
    const auto at = [&](double share) {
        const auto index = static_cast<std::size_t>(share * static_cast<double>(latencies.size()));
        return 1e6 * seconds_in(latencies[std::min(index, latencies.size() - 1)]);
    };
    trial.add_figure("round trip, median", at(0.5), "us");
    trial.add_figure("round trip, 99th percentile", at(0.99), "us");
    trial.add_figure("round trip, longest", at(1), "us");
    report::Series series{.name = "64-byte WRITE and its ACK"};
    for (int percent = 0; percent <= 100; ++percent) {
        series.points.push_back({at(percent / 100.0), static_cast<double>(percent)});
    }
    trial.outcome.charts.push_back(
        {"Latency distribution", {"Round trip (us)"}, {"% of messages"}, {series}});
    return at(0.5);
}

void judge(Trial& trial, const Flow& flow, const Window& window) {
    const FlowCounts sent = trial.sender(flow);
    const PortCounts& port = trial.seen(flow.from).port;
    const std::uint64_t pauses =
        std::accumulate(port.pauses.begin(), port.pauses.end(), port.global_pauses);
    const std::string uncongested = fmt::format(" though one sender offered only {}",
                                                rate_text(trial.ordered_bits_per_second()));
    const Ports path{flow.to, flow.from};
    const auto unplanned = [](Ports suspects, std::string what, const char* thing,
                              std::uint64_t count) {
        return Fault{std::move(suspects), std::move(what), fmt::format("no {}", thing),
                     fmt::format("{} {}", count, thing)};
    };
    if (const std::uint64_t lost = trial.missing(flow)) {
        trial.fail(unplanned(
            path, fmt::format("{} of {} frames were lost{}", lost, sent.sent, uncongested),
            "frames lost", lost));
    } else if (sent.naks != 0) {
        trial.fail(unplanned(
            path, "NAKs came back with no frame lost: the switch reorders or corrupts frames",
            "NAKs", sent.naks));
    } else if (const std::uint64_t marked = trial.receiver(flow).marked) {
        trial.fail_unless_late(
            window, unplanned({flow.to}, "frames were marked" + uncongested + ": Kmin is too low",
                              "marks", marked));
    } else if (pauses != 0) {
        trial.fail_unless_late(
            window,
            unplanned({flow.from}, "pauses came" + uncongested + ": the PFC threshold is too low",
                      "pauses", pauses));
    } else if (sent.cnps_received != 0) {
        trial.fail(unplanned(path, "CNPs came, which the receiver had not sent", "CNPs",
                             sent.cnps_received));
    } else if (sent.retransmitted + sent.failed_messages != 0) {
        trial.fail_unless_late(
            window, unplanned(path, "every frame arrived, but ACKs did not come back in time",
                              "frames sent again", sent.retransmitted));
    }
}

}  // namespace

void run_baseline(Trial& trial) {
    const Flow flow = trial.add_flow(trial.first_sender(), trial.turn.receiver, trial.lossless());
    trial.connect({flow}, true, trial.setup().timing.patience / 2);
    trial.start_work(
        flow, {.message_bytes = small_message_bytes, .messages = small_messages, .depth = 1});
    await_messages(trial, flow, small_messages);
    const FlowCounts before = trial.sender(flow);

    const double ordered = trial.ordered_bits_per_second();
    const Time message_time = time_for(max_message_bytes, ordered);
    const std::uint64_t messages = std::max<Time::rep>(trial.duration() / message_time, 1);
    Timeline timeline(trial);
    trial.start_work(flow, {.messages = messages, .bits_per_second = ordered});
    const Window window = timeline.window(0, timeline.record(message_time * messages));
    await_messages(trial, flow, small_messages + messages);
    trial.stop_traffic();
    trial.drain({flow});

    const FlowCounts sent = trial.sender(flow);
    const double rate = window.sent_bits_per_second(flow);
    trial.add_figure("rate", rate / 1e9, "Gb/s", rate_text(ordered));
    if (sent.messages > before.messages) {
        trial.add_figure("time for each 1 MiB message",
                         1e6 * seconds_in(sent.last_completion - sent.work_began) /
                             static_cast<double>(sent.messages - before.messages),
                         "us");
    }
    timeline.draw(trial.outcome);
    const double median = report_latency(trial, trial.seen(flow.from).latencies);
    trial.report_flows();

    judge(trial, flow, {window.first, trial.snapshot()});
    trial.require_load(flow, rate, ordered);
    trial.conclude(fmt::format("{} with no loss, NAK, mark, CNP or pause; round trip {} us",
                               rate_text(rate), report::figure(median)));
}

}  // namespace uroce::tester
