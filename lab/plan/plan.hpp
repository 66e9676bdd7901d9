// A plan, read and checked.
#pragma once

#include "lab/procedures/setup.hpp"
#include "sim/switch/settings.hpp"

namespace uroce::tester {

inline constexpr unsigned max_ports = 128;

enum class DeviceKind : std::uint8_t { virtual_time, cable, netdev, pci, vdev };

// What is wrong with a port in virtual time, for rehearsing with a poor tester.
struct Flaws {
    bool swallows_sent_pauses = false;
    bool swallows_received_pauses = false;
    double drops = 0;   // of the frames that it receives, without knowing
    double misses = 0;  // the same, but it counts them
    double top_bits_per_second = 0;
};

struct PlannedPort {
    std::string name;
    std::string origin;  // the file and line of its device
    DeviceKind kind = DeviceKind::virtual_time;
    std::string device;
    LinkAddress address{};
    std::optional<Gid> gateway;
    std::uint16_t vlan = 0;
    unsigned rank = 0;
    std::optional<unsigned> core;
    std::optional<double> bits_per_second;  // in place of the plan's
    Flaws flaws;

    bool is_hardware() const { return kind > DeviceKind::cable; }
    // As in "pci 0000:3b:00.0".
    std::string description() const;
};

struct Phase {
    std::string name;
    // It changes with the phase, or with any of the plan outside its phases.
    std::string fingerprint;
    std::vector<Expectations> expected;  // for each port
    sim::SwitchSettings model;
    // A program and its arguments, or nothing.
    std::vector<std::string> configure;
    std::vector<std::string> counters;
    Time command_timeout = std::chrono::seconds(120);
    // The preflight and the other checks that every phase begins with, and then its own tests.
    std::vector<Test> checks;
    std::vector<Test> tests;

    std::vector<Test> all_tests() const {
        std::vector<Test> all = checks;
        all.insert(all.end(), tests.begin(), tests.end());
        return all;
    }
};

struct Plan {
    std::string path;
    std::string name;
    std::uint64_t seed = 1;
    double bits_per_second = 0;  // of the ports that state no rate of their own
    std::string calibration_path;
    std::string calibration_origin;
    Setup setup;
    std::vector<PlannedPort> ports;
    std::vector<Phase> phases;

    bool is_virtual() const { return ports.front().kind == DeviceKind::virtual_time; }
    // All that a port's settings take from the plan.
    TesterPortSettings settings_of(unsigned port) const;
};

// Throws a Mistake. A rehearsal puts a plan for real ports in virtual time, without its commands.
Plan read_plan(std::string_view text, const std::string& path, bool rehearse = false);

}  // namespace uroce::tester
