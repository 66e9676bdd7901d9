// What `run` and `calibrate` both stand on: the plan as every rank knows it, and its test beds.
#pragma once

#include "lab/beds/ranks.hpp"
#include "lab/plan/plan.hpp"
#include "lab/procedures/calibration.hpp"
#include "lab/program/options.hpp"

namespace uroce::tester {

using Pair = std::pair<unsigned, unsigned>;

class Workbench {
public:
    // Only the first rank reads files, so the others need no copy. All throw the same Mistake.
    Workbench(const Request& request, Ranks& all_ranks);

    // Runs `work` on the first rank, and gives every rank its text or its Mistake.
    std::string on_first_rank(const std::function<std::string()>& work,
                              Time patience = usual_rank_patience);
    // On the first rank's standard output, at once.
    void say(const std::string& text) const;

    std::unique_ptr<Testbed> virtual_bed(const Phase& phase) const;
    // Refuses a cable with nothing at its other end.
    std::unique_ptr<Testbed> real_bed();

    // Each port with the next, for ports that need nobody to move a cable.
    std::vector<Pair> ring_of_pairs() const;
    std::vector<Measurement> measure(const std::vector<Pair>& pairs);
    // What the plan's calibration file holds, if it has one.
    std::vector<Measurement> stored_measurements();

    Ranks& ranks;
    Plan plan;
    unsigned epoch = 0;
};

ExitStatus run_plan(Workbench& bench, const Request& request);
ExitStatus calibrate_ports(Workbench& bench, const Request& request);

}  // namespace uroce::tester
