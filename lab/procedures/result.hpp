// What came of one test.
#pragma once

#include <string>
#include <vector>

#include "lab/tester/observation.hpp"
#include "report/chart.hpp"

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
    // The confidence interval, unless they are equal.
    double low = 0;
    double high = 0;
};

struct FlowResult {
    std::string name;
    FlowCounts sender;
    FlowCounts receiver;
};

struct Result {
    std::string name;
    std::string procedure;
    Verdict verdict = Verdict::pass;
    std::string reason;
    unsigned attempts = 1;
    double seconds = 0;  // of the test bed's time
    std::vector<Figure> figures;
    std::vector<FlowResult> flows;
    std::vector<report::Chart> charts;
};

}  // namespace uroce::tester
