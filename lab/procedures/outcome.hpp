// What came of one turn.
#pragma once

#include <string>
#include <vector>

#include "common/report/chart.hpp"
#include "lab/procedures/setup.hpp"

namespace uroce::tester {

enum class Verdict : std::uint8_t { pass, inconclusive, fail };  // from best to worst

constexpr const char* name_of(Verdict verdict) {
    if (verdict == Verdict::inconclusive) return "inconclusive";
    return verdict == Verdict::pass ? "pass" : "fail";
}

struct Figure {
    std::string name;
    double value = 0;
    std::string unit;
    std::string planned;  // as in "at least 400 quanta", if the plan says
    // The true value is between these, unless they are equal.
    double low = 0;
    double high = 0;
};

struct FlowResult {
    std::string name;
    FlowCounts sender;
    FlowCounts receiver;
};

// Something that the switch does wrong.
struct Fault {
    // The first is blamed, unless other turns clear it and not the rest.
    Ports suspects;
    std::string what;
    std::string planned;
    std::string measured;
    // Later tests would meet this fault again, and take it for another.
    bool spoils_port = false;
};

struct Outcome {
    Turn turn;
    Verdict verdict = Verdict::pass;
    std::string reason;
    Fault fault;  // of a failure
    unsigned attempts = 0;
    // It is inconclusive, and another attempt would end alike.
    bool is_final = false;

    // Why a pass does not count for the receiver's port, and what else it has not shown.
    std::string gap;
    std::string untold;
    bool carried_frames = false;  // of full size
    bool confirms_priority = false;

    std::vector<Figure> figures;
    std::vector<FlowResult> flows;
    std::vector<report::Chart> charts;
};

}  // namespace uroce::tester
