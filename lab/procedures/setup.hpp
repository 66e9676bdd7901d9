// The part of a plan that procedures read.
#pragma once

#include <string>

#include "lab/tester/orders.hpp"

namespace uroce::tester {

struct Procedure;

struct EcnCurve {
    double kmin_bytes = 0;
    double kmax_bytes = 0;
    double pmax = 0;
};

struct WatchdogTimes {
    Time detect{};
    Time poll{};
    Time restore{};
};

// How the switch is meant to be configured.
struct Expectations {
    // How late a sender may answer a pause.
    std::uint32_t headroom_quanta = 400;
    std::optional<EcnCurve> ecn;
    std::optional<WatchdogTimes> watchdog;
    // A switch that has taken this much for a paused port is not going to pause the sender.
    std::uint64_t buffer_bytes = 128 << 20;
    // A frame takes a whole number of cells in the buffer.
    std::uint32_t cell_bytes = 1;
};

// What calibration has shown that a port can do.
struct Ability {
    double sends_bits_per_second = 0;
    double receives_bits_per_second = 0;
    bool sends_pauses = false;
    bool sees_pauses = false;
    std::uint32_t reaction_quanta = 0;  // what it still sends once a pause is on its way
    // Not on a cable, where the switch stops a paused sender's frames on its behalf.
    bool can_answer_late = true;
};

struct PortFacts {
    std::string name;
    std::optional<Ability> ability;
};

struct Timing {
    // Time enough for a frame to cross an idle switch.
    Time settle{};
    // A frame that has not come after this much silence is lost.
    Time patience{};
    // For links to come up, and neighbours to answer.
    Time link_patience{};
    Time longest_step = never;
};

struct Setup {
    std::vector<PortFacts> ports;
    double link_bits_per_second = 0;
    std::uint32_t payload_bytes = 4096;
    bool ipv6 = false;
    bool tagged = false;
    TrafficClass lossless{26, 3};
    TrafficClass lossy{0, 0};
    TrafficClass cnp{48, 6};
    DcqcnProfile dcqcn;
    Expectations expected;
    Timing timing;
    // The share of an ordered rate that the tester must reach.
    double least_load = 0.95;
    // For a test that the tester itself has spoiled.
    unsigned attempts = 3;
};

struct Test {
    std::string name;
    const Procedure* procedure = nullptr;
    std::vector<unsigned> senders;
    unsigned receiver = 0;
    TrafficClass lossless;
    Time duration{};
    double load = 0;  // each flow's share of the link
    double tolerance = 0;
    double confidence = 0.999;
    unsigned rounds = 200;
    unsigned flows = 2;
    std::uint32_t psn = 20;

    std::vector<unsigned> ports() const {
        std::vector<unsigned> all = senders;
        all.push_back(receiver);
        return all;
    }
};

}  // namespace uroce::tester
