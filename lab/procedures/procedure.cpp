#include "lab/procedures/procedure.hpp"

#include <fmt/core.h>

namespace uroce::tester {
namespace {

using enum Need;

// clang-format off
constexpr auto table = std::to_array<Procedure>({
    {.name = "baseline", .run = run_baseline,
     .watches_pauses = true, .keys = "duration load", .load = 0.9},
    {.name = "pause-honoured", .run = run_pause_honoured, .pfc = on, .watchdog = off,
     .storms = true, .watches_pauses = true, .flows_at_a_port = 2,
     .keys = "duration load", .load = 0.4},
    {.name = "lossy-ignores-pfc", .run = run_lossy_ignores_pfc,
     .storms = true, .passes_if_mute = true, .keys = "duration load", .load = 0.5},
    {.name = "headroom", .run = run_headroom, .pfc = on, .watchdog = off,
     .storms = true, .watches_pauses = true, .load = 0.5},
    {.name = "watchdog", .run = run_watchdog, .pfc = on, .watchdog = on,
     .storms = true, .watches_pauses = true, .load = 0.01},
    {.name = "victim-flow", .run = run_victim_flow, .pfc = on, .watchdog = off,
     .least_senders = 2, .storms = true, .watches_pauses = true, .flows_at_a_port = 3,
     .keys = "duration load tolerance", .load = 0.3},
    {.name = "ecn-curve", .run = run_ecn_curve, .pfc = on, .ecn = on, .watchdog = off,
     .takes_more_senders = true, .storms = true, .watches_pauses = true,
     .keys = "rounds tolerance confidence", .load = 0.1},
    {.name = "incast-pfc", .run = run_incast_pfc, .pfc = on,
     .least_senders = 2, .takes_more_senders = true, .watches_pauses = true,
     .keys = "duration load tolerance"},
    {.name = "incast-dcqcn", .run = run_incast_dcqcn, .pfc = on, .ecn = on,
     .least_senders = 2, .takes_more_senders = true, .watches_pauses = true,
     .keys = "duration tolerance"},
    {.name = "fairness", .run = run_fairness, .pfc = on, .ecn = on,
     .least_senders = 2, .takes_more_senders = true, .watches_pauses = true,
     .keys = "duration flows tolerance", .tolerance = 0.3},
    {.name = "go-back-n", .run = run_go_back_n, .keys = "psn", .load = 0.1},
});
// clang-format on

std::string uncalibrated(const PortFacts& port) {
    return fmt::format("the tester's port {} has not been calibrated; see `uroce lab calibrate`",
                       port.name);
}

double needed_rate(const Setup& setup, const Test& test) {
    return std::min(test.load * test.procedure->flows_at_a_port, 1.0) * setup.link_bits_per_second;
}

std::string shortfall(const Setup& setup, unsigned port, bool receives, double needed) {
    const PortFacts& facts = setup.ports[port];
    if (!facts.ability) return uncalibrated(facts);
    const double able =
        receives ? facts.ability->receives_bits_per_second : facts.ability->sends_bits_per_second;
    if (able >= setup.least_load * needed) return "";
    return fmt::format("the tester's port {} {} only {} without loss, and the test needs {}",
                       facts.name, receives ? "receives" : "sends", rate_text(able),
                       rate_text(needed));
}

// ACKs, CNPs and pauses go against the data, and losing them looks like the switch's fault.
// In victim-flow, data goes both ways.
std::string doubt_about_failure(const Setup& setup, const Test& test, unsigned port) {
    const double share = test.procedure->run == run_victim_flow ? 1 : 0.1;
    return shortfall(setup, port, port != test.receiver, share * needed_rate(setup, test));
}

// What calibration says against using a port in a test, if anything.
std::string objection(const Setup& setup, const Test& test, unsigned port) {
    const Procedure& procedure = *test.procedure;
    const PortFacts& facts = setup.ports[port];
    const bool receives = port == test.receiver;
    if (!facts.ability) return receives && procedure.passes_if_mute ? uncalibrated(facts) : "";

    const Ability& ability = *facts.ability;
    if (std::string reason = shortfall(setup, port, receives, needed_rate(setup, test));
        !reason.empty()) {
        return reason;
    }
    if (receives && procedure.storms && !ability.sends_pauses) {
        return fmt::format("the tester's port {} cannot send pause frames", facts.name);
    }
    if (!receives && procedure.watches_pauses && !ability.sees_pauses) {
        return fmt::format("the tester's port {} cannot see pause frames", facts.name);
    }
    if (!receives && procedure.run == run_headroom && !ability.can_answer_late) {
        return fmt::format("the tester's port {} is a cable, which hides how late it is",
                           facts.name);
    }
    return "";
}

void make_inconclusive(Result& result, const std::string& reason) {
    result.verdict = Verdict::inconclusive;
    result.reason = reason;
}

Result attempt(Testbed& testbed, const Setup& setup, const Test& test, unsigned& epoch) {
    Trial trial(testbed, setup, test, epoch);
    try {
        trial.start_over();
        test.procedure->run(trial);
    } catch (const Inconclusive& doubt) {
        make_inconclusive(trial.result, doubt.what());
    }
    // What is still in the switch must not meet the next test.
    trial.order_all([](TesterPort& port) { port.end_storm(); });
    trial.stop_traffic();
    if (trial.result.verdict != Verdict::pass) trial.drain(trial.flows());
    if (!trial.mishap().empty()) make_inconclusive(trial.result, trial.mishap());
    trial.result.seconds = seconds_in(trial.elapsed());
    return std::move(trial.result);
}

Result judge(Testbed& testbed, const Setup& setup, const Test& test, unsigned& epoch) {
    for (const unsigned port : test.ports()) {
        const std::string reason = objection(setup, test, port);
        if (!reason.empty())
            return {.verdict = Verdict::inconclusive, .reason = reason, .attempts = 0};
    }
    Result result = attempt(testbed, setup, test, epoch);
    for (unsigned n = 2; n <= setup.attempts && result.verdict == Verdict::inconclusive; ++n) {
        result = attempt(testbed, setup, test, epoch);
        result.attempts = n;
    }
    for (const unsigned port : test.ports()) {
        const std::string doubt = doubt_about_failure(setup, test, port);
        if (result.verdict != Verdict::fail || doubt.empty()) continue;
        make_inconclusive(result, result.reason + "; but " + doubt);
    }
    return result;
}

}  // namespace

const Procedure preflight{.name = "preflight", .run = run_preflight, .load = 0.01};

std::span<const Procedure> procedures() {
    return table;
}

Result run_test(Testbed& testbed, const Setup& setup, const Test& test, unsigned& epoch) {
    Result result = judge(testbed, setup, test, epoch);
    result.name = test.name;
    result.procedure = test.procedure->name;
    return result;
}

}  // namespace uroce::tester
