#include "lab/procedures/trial.hpp"

#include <fmt/core.h>

#include "report/text.hpp"

namespace uroce::tester {
namespace {

constexpr double harmless_late_share = 0.002;

}  // namespace

std::string rate_text(double bits_per_second) {
    if (bits_per_second < 1e9) return report::figure(bits_per_second / 1e6) + " Mb/s";
    return report::figure(bits_per_second / 1e9) + " Gb/s";
}

void Trial::fail(const std::string& reason) {
    if (has_failed()) return;
    result.verdict = Verdict::fail;
    result.reason = reason;
}

void Trial::fail_unless_late(const Window& window, const std::string& reason) {
    if (!has_failed() && window.late_share() > harmless_late_share) {
        throw Inconclusive(
            fmt::format("the tester ran late {:.1f}% of the time, which may be why {}",
                        100 * window.late_share(), reason));
    }
    fail(reason);
}

void Trial::conclude(const std::string& summary) {
    if (!has_failed()) result.reason = summary;
}

void Trial::add_figure(const std::string& name, double value, const std::string& unit) {
    result.figures.push_back({name, value, unit});
}

void Trial::add_count(const std::string& name, std::uint64_t count, const std::string& unit) {
    add_figure(name, static_cast<double>(count), unit);
}

void Trial::report_flows() {
    for (const Flow& flow : flows()) {
        result.flows.push_back({flow.name, sender(flow), receiver(flow)});
    }
}

std::uint64_t Trial::pauses_at(unsigned port) const {
    return seen(port).port.pauses[lossless().priority];
}

std::string Trial::never_paused(unsigned port) const {
    const PortCounts& counts = seen(port).port;
    const std::string never_text =
        fmt::format("the switch never paused {} on priority {}", name(port), lossless().priority);
    for (unsigned priority = 0; priority < priority_count; ++priority) {
        if (counts.pauses[priority] == 0) continue;
        return fmt::format("{}, but on {}: DSCP {} is on the wrong priority", never_text, priority,
                           lossless().dscp);
    }
    if (counts.global_pauses != 0) return never_text + ": it sends 802.3x pauses in place of PFC";
    return fmt::format("{}: PFC is off for it, or DSCP {} is on another priority", never_text,
                       lossless().dscp);
}

bool Trial::expect_no_loss(const std::vector<Flow>& lossless_flows) {
    const auto worst = std::ranges::max_element(lossless_flows, {},
                                                [&](const Flow& flow) { return missing(flow); });
    if (missing(*worst) == 0) return true;
    const std::string loss = fmt::format("{} of {} frames were lost", missing(lossless_flows),
                                         total(lossless_flows, &FlowCounts::sent));
    if (pauses_at(worst->from) == 0) {
        fail(loss + ", and " + never_paused(worst->from));
        return false;
    }
    const std::optional<Ability>& ability = setup().ports[worst->from].ability;
    if (!has_failed() && ability && ability->reaction_quanta > setup().expected.headroom_quanta) {
        throw Inconclusive(fmt::format(
            "{}, but the tester's port {} answers a pause {} quanta late, and the plan expects "
            "headroom for {}",
            loss, name(worst->from), ability->reaction_quanta, setup().expected.headroom_quanta));
    }
    fail(fmt::format("{} though {} obeyed its pauses: the switch has too little headroom", loss,
                     name(worst->from)));
    return false;
}

bool Trial::expect_storm_held(const Flow& flow, std::uint64_t arrived_before) {
    const std::uint64_t arrived = receiver(flow).received - arrived_before;
    if (arrived == 0) return true;
    fail(fmt::format(
        "{} frames reached {} while it paused priority {}: PFC is off for that priority, or DSCP "
        "{} is on another",
        arrived, name(flow.to), lossless().priority, lossless().dscp));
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
                   sender(flow).sent_bytes - before.received_bytes > setup().expected.buffer_bytes;
        },
        [&] { return sender(flow).sent; });
    if (!ended) blame_silence(flow);
    return is_held(flow.from);
}

}  // namespace uroce::tester
