// The stock programs that do the measuring: their command lines, and how to read what they print.
#pragma once

#include "cli/bench/child.hpp"
#include "cli/bench/results.hpp"

namespace uroce::cli::bench {

// One run of a server and its client.
struct Job {
    const Test* test;
    unsigned bytes;
    unsigned qps;
    Settings settings;
    bool shared_memory = false;  // for perftest
};

// What one end of a job runs on.
struct Attachment {
    std::string device;
    std::string device_port;
    std::string gid_index;  // empty on InfiniBand and iWARP
    bool is_iwarp = false;
    Variables variables;    // that show a program the device
    std::string interface;  // the kernel's, for the baselines
};

std::string program_of(const Test& test);
// Fails with the package to install.
void require_program(const std::string& program, const char* package);
void require_program(const Test& test);

// Without a `server` to call, it is the server's command.
Command command_for(const Job& job, const Attachment& end, unsigned port,
                    const std::string& server = "");

// What the client prints just before its traffic starts.
std::string_view starting_signal(const Test& test);

// Fails if there is no result, or if the program did not keep to the job's settings.
Sample read_sample(const Job& job, const Attachment& end, const std::string& output);

// perftest times the cycle counter after each run, and gives no figures if it is interrupted.
bool tells_of_failed_calibration(std::string_view output);

}  // namespace uroce::cli::bench
