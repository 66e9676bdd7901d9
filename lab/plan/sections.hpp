// The readers of a plan's larger parts.
#pragma once

#include "common/toml_file/value.hpp"
#include "lab/plan/plan.hpp"

namespace uroce::tester {

using toml_file::Value;

double read_rate(const Value& value);
// One class, or a list of them.
std::vector<TrafficClass> read_lossless(const Value& list, const Setup& setup);

// This changes only what the table mentions.
void read_expectations(const Value& table, Expectations& expected);

std::vector<PlannedPort> read_ports(const Value& list);
// For these, the rest of the plan has been read.
Test read_test(const Value& table, const Plan& plan);
std::vector<Phase> read_phases(const Value& file, const Plan& plan);

// Gives a phase its checks. A test of its own with the procedure of one takes that one's place.
void add_checks(Phase& phase, bool has_classes);

}  // namespace uroce::tester
