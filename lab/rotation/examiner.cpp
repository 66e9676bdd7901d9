#include "lab/rotation/examiner.hpp"

#include <fmt/core.h>

#include "lab/procedures/procedure.hpp"
#include "lab/rotation/attempts.hpp"
#include "lab/rotation/summary.hpp"
#include "lab/rotation/turns.hpp"

namespace uroce::tester {
namespace {

// Adds up the time of the steps.
class TimedBed final : public Testbed {
public:
    TimedBed(Testbed& bed, Time& total) : bed_(bed), total_(total) {}

    Snapshot step(const Orders& orders, Time duration, const Ports& watched) override {
        total_ += duration;
        return bed_.step(orders, duration, watched);
    }

private:
    Testbed& bed_;
    Time& total_;
};

}  // namespace

Result Examiner::run(const Test& test) {
    Ports ports = test.ports;
    std::map<unsigned, std::string> absent = left_out_;
    std::erase_if(absent, [&](const auto& entry) { return std::erase(ports, entry.first) == 0; });

    Time elapsed{};
    TimedBed bed(testbed_, elapsed);
    std::vector<Evidence> all;
    all.reserve(test.lossless.size());
    for (const TrafficClass lossless : test.lossless) {
        all.push_back(test.rotates || absent.empty() ? gather(bed, test, ports, lossless)
                                                     : Evidence(test));
    }
    Result result = summarise(setup_, test, all, absent);
    result.seconds = seconds_in(elapsed);
    for (const Evidence& evidence : all) learn(test, evidence);
    return result;
}

Evidence Examiner::gather(Testbed& bed, const Test& test, const Ports& ports,
                          TrafficClass lossless) {
    Evidence evidence(test);
    const auto run = [&](const std::vector<Turn>& turns) {
        evidence.add(run_turns(bed, setup_, test, turns, test.rotates ? ports : Ports{}, epoch_));
    };
    if (!test.rotates) {
        run({{{ports.begin(), ports.end() - 1}, ports.back(), lossless}});
        return evidence;
    }
    const std::vector<Turn> ring = ring_of_turns(setup_, test, ports, lossless);
    run(ring);
    // Each of these may clear the partners that a port needs for the next.
    for (int chance = 0; chance < 3; ++chance)
        run(evidence.second_chances(setup_, ports, lossless));

    const auto has_passed = [](const Outcome& outcome) { return outcome.verdict == Verdict::pass; };
    if (test.procedure->ends_with_everyone && !ring.empty() &&
        std::ranges::all_of(evidence.outcomes(), has_passed)) {
        const Turn everyone{ring_after(ports, ring.front().receiver), ring.front().receiver,
                            lossless};
        if (everyone != ring.front()) run({everyone});
    }
    return evidence;
}

void Examiner::learn(const Test& test, const Evidence& evidence) {
    const std::vector<Outcome>& outcomes = evidence.outcomes();
    for (const Outcome& outcome : outcomes) {
        if (outcome.verdict == Verdict::pass && outcome.confirms_priority) {
            setup_.ports[outcome.turn.senders.front()].confirmed |=
                only_priority(outcome.turn.lossless.priority);
        }
        if (outcome.verdict == Verdict::fail && outcome.fault.spoils_port) {
            left_out_.try_emplace(evidence.culprit(outcome),
                                  fmt::format("it failed {}", test.name));
        }
    }
    if (test.procedure != &preflight) return;
    // A port that has not both sent and received frames of full size can show nothing.
    for (const Outcome& outcome : outcomes) {
        for (const unsigned port : outcome.turn.ports()) {
            const auto carried_alike = [&](const Outcome& other) {
                return other.carried_frames &&
                       (port == outcome.turn.receiver ? port == other.turn.receiver
                                                      : port == other.turn.senders.front());
            };
            if (std::ranges::any_of(outcomes, carried_alike)) continue;
            left_out_.try_emplace(port, "the preflight found that " + outcome.reason);
        }
    }
}

}  // namespace uroce::tester
