// Runs turns until each has an outcome that the tester cannot have caused, or says why it may have.
#pragma once

#include "lab/procedures/outcome.hpp"

namespace uroce::tester {

// Turns that share no port run at once. One that is inconclusive then is tried with less beside it,
// since groups compete for the switch's buffer and the tester's cores. `spare_ports` may be added
// to a turn's senders.
std::vector<Outcome> run_turns(Testbed& testbed, const Setup& setup, const Test& test,
                               const std::vector<Turn>& turns, const Ports& spare_ports,
                               unsigned& epoch);

}  // namespace uroce::tester
