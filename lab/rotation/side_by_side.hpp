// Runs several procedures at once on one test bed, each written as if it were alone.
#pragma once

#include "lab/procedures/testbed.hpp"

namespace uroce::tester {

using Job = std::function<void(Testbed&)>;

// The jobs must use different ports. Only one runs at any moment, in an order that depends on
// nothing but their steps, so all ranks still arrive at the same orders. Steps that end within
// `grain` of each other are taken as one. What the bed or a job throws ends them all.
void run_side_by_side(Testbed& bed, Time grain, const std::vector<Job>& jobs);

}  // namespace uroce::tester
