// The file of `uroce lab calibrate`.
#pragma once

#include "lab/plan/plan.hpp"
#include "lab/procedures/calibration.hpp"

namespace uroce::tester {

std::string calibration_to_json(const Plan& plan, const std::vector<Measurement>& measurements);
// Leaves out what was measured with other devices or at another rate or size. Throws a Mistake.
std::vector<Measurement> calibration_from_json(const Plan& plan, const std::string& text);

}  // namespace uroce::tester
