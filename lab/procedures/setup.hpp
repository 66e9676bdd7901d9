// The part of a plan that procedures read.
#pragma once

#include <span>
#include <string>

#include "lab/procedures/testbed.hpp"

namespace uroce::tester {

struct Procedure;

struct EcnCurve {
    double kmin_bytes = 0;
    double kmax_bytes = 0;
    double pmax = 0;

    bool operator==(const EcnCurve&) const = default;
};

struct WatchdogTimes {
    Time detect{};
    Time poll{};
    Time restore{};

    bool operator==(const WatchdogTimes&) const = default;
};

// A strict priority goes before all others. The rest divide the link by their shares.
struct QueueShare {
    bool strict = false;
    double share = 0;

    bool operator==(const QueueShare&) const = default;
};

// How a port of the switch is meant to be configured.
struct Expectations {
    // How late a sender may answer a pause.
    std::uint32_t headroom_quanta = 400;
    std::optional<EcnCurve> ecn;
    std::optional<WatchdogTimes> watchdog;
    std::map<unsigned, QueueShare> shares;  // by priority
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
    double bits_per_second = 0;
    Expectations expected;
    std::optional<Ability> ability;
    // The lossless priorities onto which the switch has been seen to put this port's frames.
    PrioritySet confirmed = 0;
};

struct Timing {
    // Time enough for a frame to cross an idle switch.
    Time settle{};
    // A frame that has not come after this much silence is lost.
    Time patience{};
    // For links to come up, and neighbours to answer.
    Time link_patience{};
    Time longest_step = never;
    // How long a test lasts by default. With none, a number of frames decides.
    std::optional<Time> usual_duration;
};

struct Setup {
    std::vector<PortFacts> ports;
    std::uint32_t payload_bytes = 4096;
    bool ipv6 = false;
    bool tagged = false;
    std::vector<TrafficClass> lossless{{26, 3}};
    TrafficClass lossy{0, 0};
    TrafficClass cnp{48, 6};
    DcqcnProfile dcqcn;
    Timing timing;
    // The share of an ordered rate that the tester must reach.
    double least_load = 0.95;
    // For a test that the tester itself has spoiled.
    unsigned attempts = 3;

    double rate(unsigned port) const { return ports[port].bits_per_second; }
    double total_rate(std::span<const unsigned> some_ports) const {
        double sum = 0;
        for (const unsigned port : some_ports) sum += rate(port);
        return sum;
    }
    const std::string& name(unsigned port) const { return ports[port].name; }
};

// One run of a procedure: who sends, who receives, and in which lossless class.
struct Turn {
    Ports senders;
    unsigned receiver = 0;
    TrafficClass lossless;

    Ports ports() const {
        Ports all = senders;
        all.push_back(receiver);
        return all;
    }
    bool operator==(const Turn&) const = default;
};

struct Test {
    std::string name;
    const Procedure* procedure = nullptr;
    // Each of them takes each role in turn. If the plan has named the roles, the last receives.
    Ports ports;
    bool rotates = true;
    std::vector<TrafficClass> lossless;

    std::optional<Time> duration;
    double load = 0;  // each flow's share of the link
    double tolerance = 0;
    double confidence = 0.999;
    unsigned rounds = 1000;
    unsigned flows = 2;
    std::uint32_t psn = 20;
};

}  // namespace uroce::tester
