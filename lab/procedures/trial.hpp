// One attempt at one test, and the judgements that several procedures share.
#pragma once

#include "lab/procedures/timeline.hpp"

namespace uroce::tester {

class Trial : public Session {
public:
    Trial(Testbed& testbed, const Setup& setup, const Test& planned, unsigned& epoch)
        : Session(testbed, setup, planned.lossless, epoch), test(planned) {}

    const Test& test;
    Result result;

    unsigned first_sender() const { return test.senders.front(); }
    double ordered_bits_per_second() const { return test.load * setup().link_bits_per_second; }

    // The first failure is the one that is reported, so causes are judged before their effects.
    void fail(const std::string& reason);
    bool has_failed() const { return result.verdict == Verdict::fail; }
    // For a failure that a tester could cause by running late in `window`.
    void fail_unless_late(const Window& window, const std::string& reason);
    // Says what a pass has shown.
    void conclude(const std::string& summary);

    void add_figure(const std::string& name, double value, const std::string& unit = "");
    void add_count(const std::string& name, std::uint64_t count, const std::string& unit = "");
    // Keeps the present flows' counts for the report.
    void report_flows();

    // These fail the test and return false, or return true.
    bool expect_no_loss(const std::vector<Flow>& lossless_flows);
    bool expect_storm_held(const Flow& flow, std::uint64_t arrived_before = 0);

    // These throw Inconclusive, unless the test has failed already.
    void require_load(const Flow& flow, double bits_per_second, double ordered) const;
    void blame_silence(const Flow& flow) const;

    // Runs until the sender of a stormed flow obeys a pause. False if the switch sends none.
    bool fill_until_paused(const Flow& flow);
    std::uint64_t pauses_at(unsigned port) const;
    // Says that a port got no pause on the lossless priority, and what it got in its place.
    std::string never_paused(unsigned port) const;
};

std::string rate_text(double bits_per_second);

}  // namespace uroce::tester
