// One attempt at one turn of a test, and the judgements that several procedures share.
#pragma once

#include "lab/procedures/timeline.hpp"

namespace uroce::tester {

class Trial : public Session {
public:
    Trial(Testbed& testbed, const Setup& setup, const Test& planned, const Turn& roles,
          unsigned& epoch)
        : Session(testbed, setup, roles.ports(), roles.lossless, epoch),
          test(planned),
          turn(roles),
          outcome{.turn = roles} {}

    const Test& test;
    const Turn& turn;
    Outcome outcome;

    unsigned first_sender() const { return turn.senders.front(); }
    const Expectations& expected(unsigned port) const { return setup().ports[port].expected; }
    // The test's load, of the slowest link.
    double ordered_bits_per_second() const;
    Time duration() const;
    // To the receiver.
    std::vector<Flow> add_flow_from_each_sender(TrafficClass traffic_class,
                                                const std::string& label = "");
    // Landmarks among the switch's priorities: for each, a DSCP that the plan does not use, and
    // that the usual map of DSCP / 8 puts there.
    std::vector<TrafficClass> reference_classes() const;

    // The first failure is the one that is reported, so causes are judged before their effects.
    void fail(Fault fault);
    bool has_failed() const { return outcome.verdict == Verdict::fail; }
    // For a failure that a tester could cause by running late in `window`. A value that is wrong by
    // the share `error` takes much lateness to explain.
    void fail_unless_late(const Window& window, Fault fault, double error = 0);
    // Says what a pass has shown.
    void conclude(const std::string& summary);

    void add_figure(const std::string& name, double value, const std::string& unit = "",
                    const std::string& planned = "");
    void add_count(const std::string& name, std::uint64_t count, const std::string& unit = "");
    // Keeps the present flows' counts for the report.
    void report_flows();
    // As in "880 of 900 arrived".
    std::string arrivals_text(const Flow& flow) const;

    // These fail the test and return false, or return true.
    bool expect_no_loss(const std::vector<Flow>& lossless_flows);
    bool expect_storm_held(const Flow& flow, std::uint64_t arrived_before = 0);
    // Once a stormed flow has drained: did the switch throw away what it had already queued?
    bool expect_queue_kept(const Flow& flow);

    // These throw Inconclusive, unless the test has failed already.
    void require_load(const Flow& flow, double bits_per_second, double ordered) const;
    void blame_silence(const Flow& flow) const;

    // Runs until the sender of a stormed flow obeys a pause. False if the switch sends none.
    bool fill_until_paused(const Flow& flow);
    std::uint64_t pauses_at(unsigned port) const;
    // A port got no pause on the lossless priority. It tells what the port got in its place.
    Fault never_paused(unsigned port) const;
    // The receiver's pauses did not hold the flow.
    Fault pauses_ignored(const Flow& flow, std::uint64_t arrived) const;

private:
    bool is_priority_confirmed(unsigned port) const;
    // Names the cause of a fault that a wrong DSCP map would have too.
    std::string pfc_is_off(unsigned sender) const;
};

std::string rate_text(double bits_per_second);
std::string percent_text(double share);
std::string time_text(Time time);

}  // namespace uroce::tester
