// Selective repeat's packets, well-formed but untrue. Blind damage seldom gets past their parser.
#pragma once

#include "sim/network.hpp"
#include "tests/fuzz/input.hpp"

namespace uroce::test {

// Makes an offer, a report or a NAK of a RoCE frame, or changes its marks and moves its PSN a
// little. The checksums are left to be mended.
void forge_selective(sim::Bytes& frame, Input& input);

}  // namespace uroce::test
