#include "lab/procedures/calibration.hpp"

#include <fmt/core.h>

#include "lab/procedures/timeline.hpp"

namespace uroce::tester {
namespace {

constexpr int rate_halvings = 7;
// A slow trial is made longer, since a few frames may all get through by luck.
constexpr double most_stretch = 8;
constexpr std::uint64_t least_telling_frames = 1000;
constexpr int reaction_rounds = 20;

void introduce(Session& session, unsigned a, unsigned b) {
    session.start_over();
    const bool up =
        session.run_until([&] { return session.seen(a).port.up && session.seen(b).port.up; },
                          session.setup().timing.link_patience);
    session.order(
        a, [b, mac = session.seen(b).port.mac](TesterPort& port) { port.fix_next_hop(b, mac); });
    session.order(
        b, [a, mac = session.seen(a).port.mac](TesterPort& port) { port.fix_next_hop(a, mac); });
    // More than once, since a port that drops frames is still worth measuring.
    for (int attempt = 0; up && attempt < 3; ++attempt) {
        if (session.flush(a, b, session.setup().lossy) ||
            session.flush(b, a, session.setup().lossy))
            return;
    }
    throw Inconclusive(fmt::format("{} and {} do not hear each other; cable them back to back",
                                   session.name(a), session.name(b)));
}

// The rate that was reached, or 0 if any frame was lost.
double try_rate(Session& session, const Measurement& ends, double bits_per_second, Time duration) {
    session.start_over();
    const Flow flow = session.add_flow(ends.from, ends.to, session.lossless());
    session.start_stream(flow, {.bits_per_second = bits_per_second});
    session.run(session.setup().timing.settle);
    Timeline timeline(session);
    const Window window = timeline.window(0, timeline.record(duration, 1));
    session.stop_traffic();
    return session.drain({flow}) ? window.sent_bits_per_second(flow) : 0;
}

double loss_free_rate(Session& session, const Measurement& ends, Time duration) {
    const double link = session.rate(ends.from);
    if (const double reached = try_rate(session, ends, 0, duration); reached != 0) {
        return std::min(reached, link);
    }
    double best = 0;
    double low = 0;
    double high = link;
    for (int i = 0; i < rate_halvings; ++i) {
        const double middle = (low + high) / 2;
        const auto stretched =
            std::chrono::duration_cast<Time>(duration * std::min(link / middle, most_stretch));
        const double reached = try_rate(session, ends, middle, stretched);
        if (session.sender(session.flows().front()).sent < least_telling_frames) break;
        (reached != 0 ? low : high) = middle;
        best = std::max(best, reached);
    }
    return best;
}

// The port that pauses counts what still comes, so only its own clock is used.
void measure_reaction(Session& session, Measurement& ends, Time duration) {
    const Setup& setup = session.setup();
    const StormOrder storm{.priority = session.lossless().priority};
    const Time interval = Storm::interval(session.rate(ends.from));
    for (int round = 0; round < reaction_rounds; ++round) {
        session.start_over();
        const Flow flow = session.add_flow(ends.from, ends.to, session.lossless());
        session.start_stream(flow);
        // Each round's pause meets the sender at another point of a frame.
        session.run(duration / reaction_rounds + round * time_for(211, session.rate(ends.from)));
        session.order(ends.to, [storm](TesterPort& port) { port.begin_storm(storm); });
        const bool held = session.run_until([&] { return session.is_held(ends.from); },
                                            std::min(setup.timing.patience, 2 * duration));
        session.stop_traffic();
        if (ends.loss_free_bits_per_second != 0) session.drain({flow});
        // The first storm is long enough to be renewed, however slow the link.
        session.run(std::min(3 * interval, round == 0 ? duration : duration / reaction_rounds));
        const StormCounts counts = session.seen(ends.to).port.storm;
        session.end_storm(ends.to);
        session.run(setup.timing.settle);
        if (!held && !ends.pauses_arrive) return;
        if (!held) continue;

        ends.pauses_arrive = true;
        ends.reaction_quanta = std::max(
            ends.reaction_quanta, static_cast<std::uint32_t>(counts.bytes_received_since / 64));
        ends.reaction_time =
            std::max(ends.reaction_time, session.receiver(flow).last_arrival - counts.began);
        ends.storm_jitter = std::max(ends.storm_jitter, counts.longest_gap - interval);
    }
}

}  // namespace

std::array<Measurement, 2> calibrate_pair(Testbed& testbed, const Setup& setup, unsigned a,
                                          unsigned b, Time duration, unsigned& epoch) {
    Session session(testbed, setup, {a, b}, setup.lossless.front(), epoch);
    introduce(session, a, b);
    std::array<Measurement, 2> directions{{{.from = a, .to = b}, {.from = b, .to = a}}};
    for (Measurement& direction : directions) {
        direction.loss_free_bits_per_second = loss_free_rate(session, direction, duration);
        measure_reaction(session, direction, duration);
    }
    return directions;
}

std::optional<Ability> ability_of(unsigned port, const std::vector<Measurement>& measurements) {
    std::optional<Ability> ability;
    for (const Measurement& measured : measurements) {
        if (measured.from != port && measured.to != port) continue;
        if (!ability) ability.emplace();
        double& rate = measured.from == port ? ability->sends_bits_per_second
                                             : ability->receives_bits_per_second;
        rate = std::max(rate, measured.loss_free_bits_per_second);
        if (!measured.pauses_arrive) continue;
        if (measured.to == port) {
            ability->sends_pauses = true;
        } else {
            ability->sees_pauses = true;
            ability->reaction_quanta = std::max(ability->reaction_quanta, measured.reaction_quanta);
        }
    }
    return ability;
}

}  // namespace uroce::tester
