// What came of one test, over all its turns. Ports go by name, as in a stored report.
#pragma once

#include "lab/procedures/outcome.hpp"

namespace uroce::tester {

struct TurnResult {
    std::vector<std::string> senders;
    std::string receiver;
    TrafficClass lossless;
    Verdict verdict = Verdict::pass;
    std::string reason;
    std::vector<Figure> figures;
};

struct PortFault {
    std::string port;
    std::string what;
    std::string planned;
    std::string measured;
};

// A role in which the port was not tested has no verdict.
struct PortVerdicts {
    std::string port;
    std::optional<Verdict> ingress;
    std::optional<Verdict> egress;
};

struct Result {
    std::string name;
    std::string procedure;
    Verdict verdict = Verdict::pass;
    std::string reason;
    unsigned attempts = 0;  // the most at any turn
    double seconds = 0;     // of the test bed's time

    // Of the first turn that has the test's verdict.
    std::vector<Figure> figures;
    std::vector<FlowResult> flows;
    std::vector<report::Chart> charts;

    std::vector<TurnResult> turns;
    std::vector<PortFault> faults;
    std::vector<PortVerdicts> ports;
    std::vector<std::string> gaps;  // why a port was not tested in a role, where a turn has said
};

}  // namespace uroce::tester
