#include "lab/procedures/trial.hpp"

#include <fmt/core.h>

#include "common/report/text.hpp"
#include "lab/procedures/procedure.hpp"

namespace uroce::tester {
namespace {

constexpr double harmless_late_share = 0.002;
// In virtual time, by default a test lasts as long as the link takes for this many frames.
constexpr std::uint64_t usual_frames = 20'000;
constexpr std::uint64_t least_frames = 500;

Fault stray_watchdog(const Flow& flow, const char* deed, std::string measured) {
    return {
        {flow.to},
        fmt::format("the switch {} a paused queue: a watchdog is on, and this phase needs it off",
                    deed),
        "held through the storm",
        std::move(measured),
        true};
}

}  // namespace

std::string rate_text(double bits_per_second) {
    if (bits_per_second < 1e9) return report::figure(bits_per_second / 1e6) + " Mb/s";
    return report::figure(bits_per_second / 1e9) + " Gb/s";
}

std::string percent_text(double share) {
    return fmt::format("{:.3g}%", 100 * share);
}

std::string time_text(Time time) {
    return report::figure(1e3 * seconds_in(time)) + " ms";
}

double Trial::ordered_bits_per_second() const {
    return test.load * slowest_rate(setup(), turn);
}

Time Trial::duration() const {
    if (test.duration) return *test.duration;
    const double link =
        test.procedure->overload == 0 ? slowest_rate(setup(), turn) : rate(turn.receiver);
    const Time frame = time_for(setup().payload_bytes, link);
    const Time usual = setup().timing.usual_duration.value_or(usual_frames * frame);
    return std::max<Time>(usual / test.procedure->brevity, least_frames * frame);
}

std::vector<Flow> Trial::add_flow_from_each_sender(TrafficClass traffic_class,
                                                   const std::string& label) {
    std::vector<Flow> added;
    added.reserve(turn.senders.size());
    for (const unsigned sender : turn.senders)
        added.push_back(add_flow(sender, turn.receiver, traffic_class, label));
    return added;
}

std::vector<TrafficClass> Trial::reference_classes() const {
    std::vector<TrafficClass> planned = setup().lossless;
    planned.insert(planned.end(), {lossless(), setup().lossy, setup().cnp});
    std::vector<TrafficClass> references;
    for (std::uint8_t priority = 0; priority < priority_count; ++priority) {
        auto dscp = static_cast<std::uint8_t>(8 * priority + 1);
        while (dscp % 8 != 7 && std::ranges::count(planned, dscp, &TrafficClass::dscp) != 0) ++dscp;
        references.push_back({dscp, priority});
    }
    return references;
}

void Trial::fail(Fault fault) {
    if (has_failed()) return;
    outcome.verdict = Verdict::fail;
    outcome.reason = fault.what;
    outcome.fault = std::move(fault);
}

void Trial::fail_unless_late(const Window& window, Fault fault, double error) {
    if (!has_failed() && window.late_share() > std::max(harmless_late_share, error / 2)) {
        throw Inconclusive(
            fmt::format("the tester ran late {:.1f}% of the time, which may be why {}",
                        100 * window.late_share(), fault.what));
    }
    fail(std::move(fault));
}

void Trial::conclude(const std::string& summary) {
    if (!has_failed()) outcome.reason = summary;
}

void Trial::add_figure(const std::string& name, double value, const std::string& unit,
                       const std::string& planned) {
    outcome.figures.push_back({name, value, unit, planned});
}

void Trial::add_count(const std::string& name, std::uint64_t count, const std::string& unit) {
    add_figure(name, static_cast<double>(count), unit);
}

void Trial::report_flows() {
    for (const Flow& flow : flows()) {
        outcome.flows.push_back({flow.name, sender(flow), receiver(flow)});
    }
}

std::uint64_t Trial::pauses_at(unsigned port) const {
    return seen(port).port.pauses[lossless().priority];
}

std::string Trial::arrivals_text(const Flow& flow) const {
    return fmt::format("{} of {} arrived", receiver(flow).received, sender(flow).sent);
}

bool Trial::is_priority_confirmed(unsigned port) const {
    return contains(setup().ports[port].confirmed, lossless().priority);
}

std::string Trial::pfc_is_off(unsigned sender) const {
    return is_priority_confirmed(sender)
               ? "PFC is off in that direction"
               : fmt::format("PFC is off, or DSCP {} is on another priority", lossless().dscp);
}

Fault Trial::never_paused(unsigned port) const {
    const PortCounts& counts = seen(port).port;
    const auto fault = [&](const std::string& cause, const std::string& measured) {
        return Fault{{port},
                     fmt::format("the switch never paused {} on priority {}{}", name(port),
                                 lossless().priority, cause),
                     fmt::format("pauses on priority {}", lossless().priority),
                     measured};
    };
    for (unsigned priority = 0; priority < priority_count; ++priority) {
        if (counts.pauses[priority] == 0) continue;
        return fault(
            fmt::format(", but on {}: DSCP {} is on the wrong priority", priority, lossless().dscp),
            fmt::format("pauses on priority {}", priority));
    }
    if (counts.global_pauses == 0) return fault(": " + pfc_is_off(port), "none");
    Fault global = fault(": it sends 802.3x pauses in place of PFC", "802.3x pauses");
    global.spoils_port = true;
    return global;
}

Fault Trial::pauses_ignored(const Flow& flow, std::uint64_t arrived) const {
    return {is_priority_confirmed(flow.from) ? Ports{flow.to} : Ports{flow.to, flow.from},
            fmt::format("frames reached {} while it paused priority {}: {}", name(flow.to),
                        lossless().priority, pfc_is_off(flow.from)),
            "no frame during a pause", fmt::format("{} frames", arrived)};
}

bool Trial::expect_no_loss(const std::vector<Flow>& lossless_flows) {
    const Flow worst =
        std::ranges::max(lossless_flows, {}, [&](const Flow& flow) { return missing(flow); });
    if (missing(worst) == 0) return true;
    if (!expect_queue_kept(worst)) return false;
    const std::string loss = fmt::format("{} of {} frames were lost", missing(lossless_flows),
                                         total(lossless_flows, &FlowCounts::sent));
    if (pauses_at(worst.from) == 0) {
        Fault fault = never_paused(worst.from);
        fault.measured += ", and " + loss;
        fail(std::move(fault));
        return false;
    }
    const std::optional<Ability>& ability = setup().ports[worst.from].ability;
    const std::uint32_t headroom = expected(worst.from).headroom_quanta;
    if (!has_failed() && ability && ability->reaction_quanta > headroom) {
        throw Inconclusive(fmt::format(
            "{}, but the tester's port {} answers a pause {} quanta late, and the plan expects "
            "headroom for {}",
            loss, name(worst.from), ability->reaction_quanta, headroom));
    }
    fail({{worst.from, worst.to},
          fmt::format("frames were lost though {} obeyed its pauses: the switch has too little "
                      "headroom",
                      name(worst.from)),
          "no loss",
          loss});
    return false;
}

bool Trial::expect_storm_held(const Flow& flow, std::uint64_t arrived_before) {
    const FlowCounts counts = receiver(flow);
    if (counts.received == arrived_before) return true;
    const Time held_for = counts.first_arrival - seen(flow.to).port.storm.began;
    fail(held_for > setup().timing.patience / 10
             ? stray_watchdog(flow, "forwarded", "forwarded after " + time_text(held_for))
             : pauses_ignored(flow, counts.received - arrived_before));
    return false;
}

// A full buffer refuses the last frames. Only a watchdog takes the first.
bool Trial::expect_queue_kept(const Flow& flow) {
    const bool lost_first = receiver(flow).received == 0 || receiver(flow).first_psn != 0;
    if (!lost_first || missing(flow) == 0 || seen(flow.to).port.storm.frames == 0) return true;
    fail(stray_watchdog(flow, "dropped", arrivals_text(flow)));
    return false;
}

void Trial::require_load(const Flow& flow, double bits_per_second, double ordered) const {
    if (has_failed() || bits_per_second >= setup().least_load * ordered) return;
    throw Inconclusive(fmt::format("the tester's port {} sent {}, and the test needs {}",
                                   name(flow.from), rate_text(bits_per_second),
                                   rate_text(ordered)));
}

void Trial::blame_silence(const Flow& flow) const {
    if (has_failed()) return;
    throw Inconclusive(
        fmt::format("the tester's port {} did not send what it was told to", name(flow.from)));
}

bool Trial::fill_until_paused(const Flow& flow) {
    const FlowCounts before = receiver(flow);
    const bool ended = run_while_moving(
        [&] {
            return is_held(flow.from) || receiver(flow).received != before.received ||
                   sender(flow).sent_bytes - before.received_bytes >
                       expected(flow.from).buffer_bytes;
        },
        [&] { return sender(flow).sent; });
    if (!ended) blame_silence(flow);
    return is_held(flow.from);
}

}  // namespace uroce::tester
