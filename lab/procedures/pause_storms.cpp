// What a storm from the receiver must hold back, and what it must leave alone.
#include <fmt/core.h>

#include "lab/procedures/procedure.hpp"

namespace uroce::tester {
namespace {

void storm_lossy_traffic(Trial& trial, const StormOrder& storm, const std::string& subject,
                         const std::string& cause) {
    const unsigned receiver = trial.turn.receiver;
    trial.start_over();
    const Flow flow = trial.add_flow(trial.first_sender(), receiver, trial.setup().lossy, subject);
    trial.begin_storm(receiver, storm, flow.from);
    Timeline timeline(trial);
    trial.start_stream(flow, {.bits_per_second = trial.ordered_bits_per_second()});
    const Window window = timeline.window(0, timeline.record(trial.duration() / 2));
    trial.stop_traffic();
    const bool all_came = trial.drain({flow});
    timeline.draw(trial.outcome, subject);
    trial.report_flows();
    if (!all_came) {
        const bool held = trial.receiver(flow).received == 0;
        trial.fail({{receiver},
                    fmt::format("lossy frames did not arrive {}: {}", subject,
                                held ? cause : "the switch drops them"),
                    "all arrive",
                    trial.arrivals_text(flow)});
    }
    trial.end_storm(receiver);
    trial.drain({flow});
    trial.require_load(flow, window.sent_bits_per_second(flow), trial.ordered_bits_per_second());
}

void judge_victim(Trial& trial, const Flow& flow, const Window& window) {
    const double ordered = trial.ordered_bits_per_second();
    const double sent = window.sent_bits_per_second(flow);
    const double received = window.received_bits_per_second(flow);
    const bool is_lossless = flow.traffic_class.priority == trial.lossless().priority;
    trial.add_figure(flow.name, received / 1e9, "Gb/s", rate_text(ordered));

    const auto slowed = [&](const char* cause) {
        return Fault{{flow.from, flow.to},
                     fmt::format("the flow from {} slowed while {} stormed{}", flow.name,
                                 trial.name(trial.turn.receiver), cause),
                     rate_text(ordered),
                     rate_text(received)};
    };
    if (is_lossless && window.paused_share(flow.from) > trial.test.tolerance) {
        trial.fail(slowed(": the pauses spread to a port that had no part in it"));
    } else if (received < sent / 2) {
        trial.fail(slowed(": it shares a queue or a buffer with the paused traffic"));
    } else if (trial.missing(flow) != 0) {
        trial.fail({{flow.to, flow.from},
                    fmt::format("the flow from {} lost frames beside a storm: too little buffer is "
                                "left for it",
                                flow.name),
                    "all arrive",
                    trial.arrivals_text(flow)});
    } else if (received < (1 - trial.test.tolerance) * sent) {
        trial.fail_unless_late(window, slowed(""));
    }
}

}  // namespace

void run_pause_honoured(Trial& trial) {
    const unsigned receiver = trial.turn.receiver;
    const double rate = trial.ordered_bits_per_second();
    const Flow test = trial.add_flow(trial.first_sender(), receiver, trial.lossless(), "lossless");
    const Flow background = trial.add_flow(test.from, receiver, trial.setup().lossy, "background");
    trial.begin_storm(receiver, {.priority = trial.lossless().priority}, test.from);
    Timeline timeline(trial);
    for (const Flow& flow : trial.flows()) trial.start_stream(flow, {.bits_per_second = rate});
    const Window window = timeline.window(0, timeline.record(trial.duration()));
    trial.stop_traffic();

    const bool background_came = trial.drain({background});
    trial.expect_storm_held(test);
    if (trial.seen(test.from).port.global_pauses != 0) trial.fail(trial.never_paused(test.from));
    if (!background_came) {
        trial.fail({{receiver, test.from},
                    fmt::format("background frames did not arrive during the storm: DSCP {} shares "
                                "a queue or a buffer with the lossless priority",
                                background.traffic_class.dscp),
                    "all arrive",
                    trial.arrivals_text(background)});
    }
    timeline.mark();
    trial.end_storm(receiver);
    timeline.record(trial.duration() / 10, 4);
    trial.drain(trial.flows());
    timeline.draw(trial.outcome);
    trial.report_flows();
    trial.add_count("held during the storm", trial.sender(test).sent, "frames");
    trial.add_count("pauses to the sender", trial.pauses_at(test.from));

    trial.expect_no_loss({test});
    trial.require_load(background, window.sent_bits_per_second(background), rate);
    trial.conclude(fmt::format("{} frames waited out the storm, while {} background frames passed",
                               trial.sender(test).sent, trial.sender(background).sent));
}

void run_lossy_ignores_pfc(Trial& trial) {
    const TrafficClass& lossy = trial.setup().lossy;
    storm_lossy_traffic(trial, {.priority = lossy.priority}, "under PFC",
                        fmt::format("PFC is on for the lossy priority {}", lossy.priority));
    storm_lossy_traffic(trial, {}, "under 802.3x pause", "the switch obeys 802.3x pause");
    trial.conclude(fmt::format(
        "everything arrived under PFC on priority {}, and under 802.3x pause", lossy.priority));
}

// The first sender's own lossless traffic to other ports is left out: PFC cannot spare it.
void run_victim_flow(Trial& trial) {
    const unsigned sender = trial.first_sender();
    const unsigned bystander = trial.turn.senders[1];
    const unsigned stormer = trial.turn.receiver;
    const TrafficClass& lossy = trial.setup().lossy;
    const Flow stormed = trial.add_flow(sender, stormer, trial.lossless(), "stormed");
    const std::vector<Flow> victims{
        trial.add_flow(sender, stormer, lossy, "lossy"),
        trial.add_flow(sender, bystander, lossy, "lossy"),
        trial.add_flow(bystander, sender, trial.lossless(), "lossless"),
        trial.add_flow(stormer, bystander, trial.lossless(), "lossless")};
    const StreamOrder steady{.bits_per_second = trial.ordered_bits_per_second()};

    Timeline timeline(trial);
    for (const Flow& flow : victims) trial.start_stream(flow, steady);
    timeline.record(trial.duration() / 4, 10);
    trial.begin_storm(stormer, {.priority = trial.lossless().priority}, sender);
    trial.start_stream(stormed, steady);
    const bool paused = trial.fill_until_paused(stormed);
    if (trial.expect_storm_held(stormed) && !paused) trial.fail(trial.never_paused(sender));
    const std::size_t first = timeline.mark();
    const Window window = timeline.window(first, timeline.record(trial.duration() * 3 / 4, 30));

    trial.stop_traffic();
    trial.end_storm(stormer);
    trial.drain(trial.flows());
    timeline.draw(trial.outcome);
    trial.report_flows();
    trial.expect_no_loss({stormed});
    for (const Flow& flow : victims) judge_victim(trial, flow, window);
    for (const Flow& flow : victims) {
        trial.require_load(flow, window.sent_bits_per_second(flow), steady.bits_per_second);
    }
    trial.conclude(fmt::format("{} other flows kept their rate while {} stormed", victims.size(),
                               trial.name(stormer)));
}

}  // namespace uroce::tester
