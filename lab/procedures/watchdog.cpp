// A short storm must cost nothing. A long one must make the switch drop, and then recover.
#include <fmt/core.h>

#include "lab/procedures/procedure.hpp"

namespace uroce::tester {
namespace {

// A watchdog needs only a queue that is not empty, and a trickle cannot overflow a buffer.
constexpr std::uint32_t payload_bytes = 64;
constexpr double frames_per_detection = 200;
constexpr std::uint64_t recovery_frames = 20;

double milliseconds_in(Time time) {
    return 1e3 * seconds_in(time);
}

Flow add_flow(Trial& trial, const std::string& label) {
    return trial.add_flow(trial.first_sender(), trial.test.receiver, trial.lossless(), label);
}

void short_storm(Trial& trial, const WatchdogTimes& times, const StreamOrder& trickle) {
    const Flow flow = add_flow(trial, "short storm");
    Timeline timeline(trial);
    trial.start_stream(flow, trickle);
    timeline.record(times.detect / 4, 5);
    const StormOrder storm{trial.lossless().priority, times.detect / 2};
    trial.order(flow.to, [storm](TesterPort& port) { port.begin_storm(storm); });
    timeline.record(times.detect * 3 / 4, 15);
    const auto counts = [&] { return trial.seen(flow.to).port.storm; };
    trial.run_until([&] { return counts().ended != never; }, trial.setup().timing.patience);
    trial.stop_traffic();
    trial.drain({flow});
    timeline.draw(trial.result, "short storm");
    trial.report_flows();

    if (counts().ended == never || counts().ended - counts().began > times.detect * 9 / 10) {
        throw Inconclusive("the tester could not end the short storm within the detection time");
    }
    const double length = milliseconds_in(counts().ended - counts().began);
    trial.add_figure("short storm", length, "ms");
    if (trial.missing(flow) == 0) return;
    trial.fail(fmt::format(
        "a storm of {:.4g} ms cost {} frames: the watchdog fires sooner than the {:.4g} ms planned",
        length, trial.missing(flow), milliseconds_in(times.detect)));
}

void long_storm(Trial& trial, const WatchdogTimes& times, StreamOrder trickle) {
    const Time length = (times.detect + times.poll) * 3 / 2;
    const Time rest = (times.restore + times.poll) * 3 / 2;
    const Flow flow = add_flow(trial, "long storm");
    trial.begin_storm(flow.to, {.priority = trial.lossless().priority}, flow.from);
    Timeline timeline(trial);
    trial.start_stream(flow, trickle);
    timeline.record(length, 20);
    trial.expect_storm_held(flow);
    if (trial.sender(flow).sent == 0) trial.blame_silence(flow);
    trial.end_storm(flow.to);
    timeline.record(rest, 20);
    trial.stop_traffic();

    const Flow after = add_flow(trial, "afterwards");
    trickle.frames = recovery_frames;
    trial.start_stream(after, trickle);
    trial.run_while_moving([&] { return trial.receiver(after).received == recovery_frames; },
                           [&] { return trial.sender(after).sent; });
    timeline.mark();
    timeline.draw(trial.result, "long storm");
    trial.report_flows();
    trial.add_figure("long storm", milliseconds_in(length), "ms");
    trial.add_count("dropped in the long storm", trial.missing(flow), "frames");

    if (trial.sender(after).sent != recovery_frames && !trial.is_held(flow.from))
        trial.blame_silence(after);
    if (trial.receiver(after).received != recovery_frames) {
        trial.fail(fmt::format(
            "traffic had not recovered {:.4g} ms after the storm: the watchdog restores later than "
            "planned",
            milliseconds_in(rest)));
    } else if (trial.missing(flow) == 0) {
        trial.fail(fmt::format(
            "the switch held every frame through a storm of {:.4g} ms: the watchdog is off, or "
            "slower than planned",
            milliseconds_in(length)));
    }
    trial.conclude(
        fmt::format("a short storm cost nothing; a long one cost {} frames, and traffic "
                    "recovered",
                    trial.missing(flow)));
}

}  // namespace

void run_watchdog(Trial& trial) {
    const std::optional<WatchdogTimes>& expected = trial.setup().expected.watchdog;
    if (!expected) throw Inconclusive("the plan expects no watchdog");
    const WatchdogTimes times = *expected;
    const double rate =
        8 * trial.wire_bytes(payload_bytes) * frames_per_detection / seconds_in(times.detect);
    const StreamOrder trickle{.payload_bytes = payload_bytes,
                              .bits_per_second = std::min(rate, trial.ordered_bits_per_second())};
    short_storm(trial, times, trickle);
    // A watchdog that fired too soon may still be dropping.
    if (trial.has_failed()) return trial.run((times.restore + times.poll) * 3 / 2);
    trial.start_over();
    long_storm(trial, times, trickle);
}

}  // namespace uroce::tester
