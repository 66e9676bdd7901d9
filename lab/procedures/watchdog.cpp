// Times a watchdog from outside, with a trickle of frames under storms of chosen lengths.
//
// A watchdog acts only when it polls. After a storm that sets it off, the first frame to arrive
// shows one such moment. Storms that end at every point between two polls then give the time to
// restore and the period. Storms that end just after a poll give the time to detect: one that is
// longer costs frames, and one that is shorter costs none.
#include <fmt/format.h>

#include "lab/procedures/procedure.hpp"

namespace uroce::tester {
namespace {

// A watchdog needs only a queue that is not empty, and a trickle cannot overflow a buffer.
constexpr std::uint32_t payload_bytes = 64;
constexpr int frames_per_detection = 200;
constexpr int points_between_polls = 8;
constexpr int most_halvings = 6;
// It is given this many times its planned time, before it counts as never acting.
constexpr int most_lateness = 10;
// The period comes from the spread of a few times, so it is the coarsest of the three.
constexpr double poll_tolerance = 0.2;

Time scaled(Time time, double factor) {
    return std::chrono::duration_cast<Time>(time * factor);
}

struct Span {
    Time low{};
    Time high{};

    Time middle() const { return (low + high) / 2; }
};

struct Effect {
    Time length{};
    std::optional<Time> restored_after;  // if the watchdog fired
};

// Thrown once the test has failed in a way that leaves nothing to time.
struct Untimeable {};

class Stopwatch {
public:
    Stopwatch(Trial& trial, const WatchdogTimes& planned) : trial_(trial), planned_(planned) {
        const Time frame =
            time_for(trial.wire_bytes(payload_bytes), slowest_rate(trial.setup(), trial.turn) / 4);
        interval_ = std::max(
            {std::min(planned.detect, planned.restore + planned.poll) / frames_per_detection,
             (planned.detect + planned.poll) / frames_per_detection / 10, frame});
    }

    Time precision() const { return interval_ + 2 * trial_.setup().timing.settle; }

    // The storm ends `after_poll` after one of the planned polls.
    Effect storm(Time length, Time after_poll, int polls_to_skip = 0) {
        const unsigned port = trial_.turn.receiver;
        for (unsigned attempt = 0; attempt < trial_.setup().attempts; ++attempt) {
            trial_.start_over();
            Time end = trial_.now(port) + 4 * precision() + lead_ + length;
            if (poll_at_) {
                const Time past = (end - *poll_at_ - after_poll) % planned_.poll;
                end += planned_.poll * (1 + polls_to_skip) - past;
            }
            const Effect effect = run_storm(length, end);
            if (trial_.seen(port).port.storm.ended - end <= precision()) return effect;
        }
        throw Inconclusive("the tester could not end a storm on time");
    }

    // Lengthens the storm until the watchdog fires.
    Time restore_time(Time after_poll, int polls_to_skip) {
        const Time due = planned_.detect + planned_.poll;
        if (sure_length_ == Time{}) sure_length_ = scaled(due, 1.1) + 2 * precision();
        for (;; sure_length_ *= 3) {
            const Effect effect = storm(sure_length_, after_poll, polls_to_skip);
            if (effect.restored_after) return *effect.restored_after;
            if (3 * sure_length_ < (most_lateness + 1) * due) continue;
            give_up({{trial_.turn.receiver},
                     "the switch held every frame through a long storm: the watchdog is off",
                     "detects in " + time_text(planned_.detect),
                     "nothing in " + time_text(effect.length)});
        }
    }

    Time sure_length() const { return sure_length_; }

private:
    [[noreturn]] void give_up(Fault fault) {
        trial_.fail(std::move(fault));
        throw Untimeable{};
    }

    Effect run_storm(Time length, Time end) {
        Trial& trial = trial_;
        const unsigned port = trial.turn.receiver;
        const Flow flow = trial.add_flow(trial.first_sender(), port, trial.lossless());
        trial.start_stream(
            flow, {.payload_bytes = payload_bytes,
                   .bits_per_second = 8 * trial.wire_bytes(payload_bytes) / seconds_in(interval_)});
        // The time to restore runs from the last pause, which must be at the storm's very end.
        const StormOrder order{trial.lossless().priority, length, end - length, interval_};
        trial.order(port, [order](TesterPort& own) { own.begin_storm(order); });
        Timeline timeline(trial);
        timeline.record(end - trial.now(port), 10);
        const auto storm = [&] { return trial.seen(port).port.storm; };
        if (!trial.run_until([&] { return storm().ended != never; }, trial.setup().timing.patience))
            throw Inconclusive("the tester could not end a storm");

        const Time longest = most_lateness * (planned_.restore + planned_.poll);
        const auto has_resumed = [&] { return trial.receiver(flow).last_arrival > storm().ended; };
        while (!has_resumed() && trial.now(port) - storm().ended < longest + lead_)
            timeline.record(std::max(planned_.restore + planned_.poll, 20 * precision()) / 10, 1);
        const bool resumed = has_resumed();
        timeline.record(2 * precision(), 1);
        if (trial.outcome.charts.empty()) timeline.draw(trial.outcome, "first storm");
        if (trial.sender(flow).sent == 0) trial.blame_silence(flow);
        if (!resumed) {
            give_up({{port},
                     "traffic did not come back after the storm: the watchdog restores too late",
                     "restores in " + time_text(planned_.restore),
                     "not in " + time_text(longest),
                     true});
        }
        trial.empty_queues();
        if (trial.outcome.flows.empty()) trial.report_flows();
        return read_effect(flow, storm());
    }

    Effect read_effect(const Flow& flow, const StormCounts& storm) {
        const FlowCounts came = trial_.receiver(flow);
        Effect effect{storm.ended - storm.began};
        const bool came_before = came.first_arrival < storm.ended;
        const Time resumed_at = came_before ? came.silence_ended : came.first_arrival;
        const Time silent_from = came.silence_ended - came.longest_silence;
        if (came_before && (resumed_at < storm.ended || silent_from > storm.ended))
            blame_arrivals(flow, storm);
        if (trial_.missing(flow) == 0) return effect;
        poll_at_ = resumed_at;
        effect.restored_after = resumed_at - storm.ended;
        return effect;
    }

    // Frames came during the storm: from its start if there is no PFC, and later if the watchdog
    // lets them through.
    [[noreturn]] void blame_arrivals(const Flow& flow, const StormCounts& storm) {
        const FlowCounts came = trial_.receiver(flow);
        const Time silent_from = came.silence_ended - came.longest_silence;
        if (came.longest_silence < planned_.detect / 5 ||
            std::chrono::abs(silent_from - storm.began) > 4 * precision()) {
            give_up(trial_.pauses_ignored(
                flow, storm.bytes_received_since / trial_.wire_bytes(payload_bytes)));
        }
        trial_.run(scaled(planned_.restore + planned_.poll, 1.5));
        if (trial_.missing(flow) != 0) {
            give_up({{flow.to},
                     "the watchdog restores sooner than planned",
                     "restores after " + time_text(planned_.restore),
                     "restores during the storm"});
        }
        give_up({{flow.to},
                 "the watchdog forwards a stormed queue in spite of the pauses, and should drop it",
                 "drops after " + time_text(planned_.detect),
                 "forwards after " + time_text(came.silence_ended - storm.began)});
    }

    Trial& trial_;
    const WatchdogTimes planned_;
    // For the trickle to get through before the storm.
    const Time lead_ = trial_.setup().timing.patience / 50;
    Time interval_{};
    Time sure_length_{};
    std::optional<Time> poll_at_;  // by the receiver's clock
};

// The shortest and the longest time from a storm's end to the first frame.
Span time_restoring(Stopwatch& stopwatch, const WatchdogTimes& planned) {
    stopwatch.restore_time({}, 0);  // finds a poll
    Span times{never, {}};
    for (int point = 0; point < points_between_polls; ++point) {
        // Skipping polls shows up a period that is a multiple of the planned one.
        const Time time = stopwatch.restore_time(
            planned.poll * (2 * point + 1) / (2 * points_between_polls), point % 3);
        times = {std::min(times.low, time), std::max(times.high, time)};
    }
    return times;
}

// The time to detect is within what it returns. It tries the two ends of `allowed` first.
Span time_detection(Stopwatch& stopwatch, const Span& allowed, Time poll, Time margin) {
    Span detect{{}, stopwatch.sure_length()};
    const auto narrow = [&](Time length) {
        if (length <= detect.low || length >= detect.high) return;
        if (stopwatch.storm(length, margin).restored_after) {
            detect.high = length;
        } else {
            detect.low = std::max(detect.low, length - std::min(margin, poll));
        }
    };
    narrow(allowed.low);
    narrow(allowed.high + margin);
    for (int i = 0; i < most_halvings && detect.high - detect.low > scaled(margin, 2.5); ++i)
        narrow(detect.middle() + margin / 2);
    return detect;
}

// Collects each time that is not as planned.
class Judgement {
public:
    explicit Judgement(Trial& trial) : trial_(trial) {}

    bool is_clean() const { return complaints_.empty(); }

    void judge(const char* name, const char* verb, const Span& found, Time planned,
               const Span& allowed, const char* if_short, const char* if_long) {
        const auto milliseconds = [](Time time) { return 1e3 * seconds_in(time); };
        trial_.outcome.figures.push_back({name, milliseconds(found.middle()), "ms",
                                          time_text(planned), milliseconds(found.low),
                                          milliseconds(found.high)});
        const std::string measured = fmt::format("{} {}", verb, time_text(found.middle()));
        all_.push_back(measured);
        if (found.high > allowed.low && found.low < allowed.high) return;
        complaints_.emplace_back(found.high <= allowed.low ? if_short : if_long);
        planned_.push_back(fmt::format("{} {}", verb, time_text(planned)));
        measured_.push_back(measured);
    }

    void conclude() {
        trial_.conclude(fmt::format("the watchdog {}", fmt::join(all_, ", ")));
        if (is_clean()) return;
        trial_.fail({{trial_.turn.receiver},
                     fmt::format("the watchdog {} than planned", fmt::join(complaints_, " and ")),
                     fmt::format("{}", fmt::join(planned_, ", ")),
                     fmt::format("{}", fmt::join(measured_, ", "))});
    }

private:
    Trial& trial_;
    std::vector<std::string> all_, complaints_, planned_, measured_;
};

void time_watchdog(Trial& trial, const WatchdogTimes& planned) {
    Stopwatch stopwatch(trial, planned);
    const Time precision = stopwatch.precision();
    if (4 * precision > planned.detect) {
        throw Undecidable(fmt::format("the tester keeps time only to {}, and detection takes {}",
                                      time_text(precision), time_text(planned.detect)));
    }
    const auto around = [&](Time time, double tolerance) {
        const Time leeway = std::max(scaled(time, tolerance), 2 * precision);
        return Span{time - leeway, time + leeway};
    };
    Judgement judgement(trial);
    const Span restoring = time_restoring(stopwatch, planned);
    const Time poll =
        (restoring.high - restoring.low) * points_between_polls / (points_between_polls - 1);
    judgement.judge("poll", "polls every", {poll, poll}, planned.poll,
                    around(planned.poll, poll_tolerance), "polls more often", "polls less often");
    // The other two are timed by the planned polls. Polls that are more frequent only blur them.
    if (!judgement.is_clean() && poll > planned.poll) return judgement.conclude();
    const Time blur = judgement.is_clean() ? Time{} : scaled(poll, 1.5);

    const Time soonest = restoring.low - std::max(planned.poll / points_between_polls, blur);
    judgement.judge("restore", "restores after", {std::max(soonest, Time{}), restoring.low},
                    planned.restore, around(planned.restore, trial.test.tolerance),
                    "restores sooner", "restores later");
    const Span allowed = around(planned.detect, trial.test.tolerance);
    const Time margin = std::max((allowed.high - planned.detect) / 2, blur);
    judgement.judge("detect", "detects after",
                    time_detection(stopwatch, allowed, planned.poll, margin), planned.detect,
                    allowed, "fires sooner", "fires later");
    judgement.conclude();
}

}  // namespace

void run_watchdog(Trial& trial) {
    try {
        time_watchdog(trial, *trial.expected(trial.turn.receiver).watchdog);
    } catch (const Untimeable&) {
    }
}

}  // namespace uroce::tester
