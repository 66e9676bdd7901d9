#include "lab/rotation/attempts.hpp"

#include <fmt/core.h>

#include "lab/procedures/procedure.hpp"
#include "lab/rotation/side_by_side.hpp"
#include "lab/rotation/turns.hpp"

namespace uroce::tester {
namespace {

// Each further attempt has this many times fewer turns at once.
constexpr std::size_t thinning = 4;

std::string uncalibrated(const PortFacts& port) {
    return fmt::format("the tester's port {} has not been calibrated; see `uroce lab calibrate`",
                       port.name);
}

double needed_rate(const Setup& setup, const Test& test, const Turn& turn, unsigned port) {
    const double link = test.procedure->overload == 0
                            ? slowest_rate(setup, turn)
                            : std::min(setup.rate(port), setup.rate(turn.receiver));
    return std::min(test.load * test.procedure->flows_at_a_port, 1.0) * link;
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
std::string doubt_about_failure(const Setup& setup, const Test& test, const Turn& turn,
                                unsigned port) {
    const double share = test.procedure->run == run_victim_flow ? 1 : 0.1;
    return shortfall(setup, port, port != turn.receiver,
                     share * needed_rate(setup, test, turn, port));
}

// What calibration says against using a port in a turn, if anything.
std::string objection(const Setup& setup, const Test& test, const Turn& turn, unsigned port) {
    const Procedure& procedure = *test.procedure;
    const PortFacts& facts = setup.ports[port];
    const bool receives = port == turn.receiver;
    if (!facts.ability) return receives && procedure.passes_if_mute ? uncalibrated(facts) : "";

    const Ability& ability = *facts.ability;
    if (std::string reason = shortfall(setup, port, receives, needed_rate(setup, test, turn, port));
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

void make_inconclusive(Outcome& outcome, const std::string& reason, bool is_final) {
    outcome.verdict = Verdict::inconclusive;
    outcome.reason = reason;
    outcome.is_final = is_final;
}

Outcome run_trial(Testbed& testbed, const Setup& setup, const Test& test, const Turn& turn,
                  unsigned& epoch) {
    Trial trial(testbed, setup, test, turn, epoch);
    try {
        trial.start_over();
        trial.introduce_ports();
        test.procedure->run(trial);
    } catch (const Undecidable& doubt) {
        make_inconclusive(trial.outcome, doubt.what(), true);
    } catch (const Inconclusive& doubt) {
        make_inconclusive(trial.outcome, doubt.what(), false);
    }
    // What is still in the switch must not meet the next test.
    trial.order_all([](TesterPort& port) { port.end_storm(); });
    trial.outcome.verdict == Verdict::pass ? trial.stop_traffic() : trial.empty_queues();
    if (!trial.mishap().empty()) make_inconclusive(trial.outcome, trial.mishap(), false);
    trial.outcome.attempts = 1;
    return std::move(trial.outcome);
}

Outcome attempt(Testbed& testbed, const Setup& setup, const Test& test, const Turn& turn,
                unsigned& epoch) {
    Outcome outcome{.turn = turn};
    for (const unsigned port : turn.ports()) {
        const std::string reason = objection(setup, test, turn, port);
        if (reason.empty()) continue;
        make_inconclusive(outcome, reason, true);
        return outcome;
    }
    outcome = run_trial(testbed, setup, test, turn, epoch);
    for (const unsigned port : turn.ports()) {
        const std::string doubt = doubt_about_failure(setup, test, turn, port);
        if (outcome.verdict != Verdict::fail || doubt.empty()) continue;
        make_inconclusive(outcome, outcome.reason + "; but " + doubt, true);
    }
    return outcome;
}

// The attempts at one turn.
struct Effort {
    Turn turn;
    Outcome outcome{};
    bool is_over = false;
    bool has_failed_before = false;

    void take(Outcome latest, const Setup& setup, const Test& test, bool was_alone,
              const Ports& spare_ports) {
        latest.attempts += outcome.attempts;
        outcome = std::move(latest);
        if (outcome.verdict == Verdict::fail) {
            is_over = !test.procedure->confirms_failure || setup.attempts == 1 ||
                      std::exchange(has_failed_before, true);
            return;
        }
        is_over = outcome.verdict == Verdict::pass || outcome.is_final;
        if (is_over || !was_alone) return;
        const Ports everyone = ring_after(spare_ports, turn.receiver);
        if (test.procedure->widens_if_unsure && everyone.size() > turn.senders.size()) {
            turn.senders = everyone;
        } else {
            is_over = outcome.attempts >= std::max(setup.attempts, test.procedure->least_attempts);
        }
    }
};

}  // namespace

std::vector<Outcome> run_turns(Testbed& testbed, const Setup& setup, const Test& test,
                               const std::vector<Turn>& turns, const Ports& spare_ports,
                               unsigned& epoch) {
    std::vector<Effort> efforts;
    efforts.reserve(turns.size());
    for (const Turn& turn : turns) efforts.push_back({turn});

    for (std::size_t most = turns.size(); !std::ranges::all_of(efforts, &Effort::is_over);) {
        std::vector<Effort*> open;
        std::vector<Turn> open_turns;
        for (Effort& effort : efforts) {
            if (effort.is_over) continue;
            open.push_back(&effort);
            open_turns.push_back(effort.turn);
        }
        std::size_t widest = 0;
        for (const std::vector<std::size_t>& batch : batches_of(open_turns, most)) {
            std::vector<Job> jobs;
            jobs.reserve(batch.size());
            for (const std::size_t index : batch) {
                jobs.emplace_back([&, effort = open[index]](Testbed& bed) {
                    effort->take(attempt(bed, setup, test, effort->turn, epoch), setup, test,
                                 batch.size() == 1, spare_ports);
                });
            }
            run_side_by_side(testbed, setup.timing.settle / 2, jobs);
            widest = std::max(widest, batch.size());
        }
        most = std::max<std::size_t>(widest / thinning, 1);
    }

    std::vector<Outcome> outcomes;
    outcomes.reserve(efforts.size());
    for (Effort& effort : efforts) outcomes.push_back(std::move(effort.outcome));
    return outcomes;
}

}  // namespace uroce::tester
