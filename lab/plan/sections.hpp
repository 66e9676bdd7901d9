// The readers of a plan's larger parts.
#pragma once

#include "lab/plan/plan.hpp"
#include "toml_file/value.hpp"

namespace uroce::tester {

using toml_file::Value;

// These change only what the table mentions.
void read_traffic_class(const Value& table, TrafficClass& traffic_class);
void read_expectations(const Value& table, Expectations& expected);
lab::SwitchSettings read_model(const Value& table, const Plan& plan, lab::SwitchSettings model);

void check_lossless_is_apart(const Value& table, TrafficClass lossless, const Setup& setup);

std::vector<PlannedPort> read_ports(const Value& list);
// The rest of the plan has been read.
std::vector<Phase> read_phases(const Value& list, const Plan& plan,
                               const lab::SwitchSettings& model);

}  // namespace uroce::tester
