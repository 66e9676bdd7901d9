// The three files of a run, and what earlier runs have left in them.
#pragma once

#include "lab/results/run.hpp"

namespace uroce::tester {

class ReportFiles {
public:
    // `output` is the stem that the user gave, if any. Throws a Mistake if the files cannot be
    // written, or if writing them would lose what must be kept.
    ReportFiles(const Plan& plan, const std::string& output, bool runs_every_phase);

    const std::string& stem() const { return stem_; }
    // Those that this run has not run again.
    void add_earlier_phases(Run& run);
    void write(const Run& run) const;

private:
    std::string stem_;
};

}  // namespace uroce::tester
