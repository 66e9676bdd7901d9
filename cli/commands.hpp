// The subcommands. Each returns the exit status, or throws Failure.
#pragma once

#include <string>
#include <vector>

#include "cli/bench/plan.hpp"
#include "cli/doctor/checks.hpp"
#include "cli/launcher.hpp"
#include "cli/view.hpp"
#include "host_abi/diagnosis.hpp"

namespace uroce::cli {

struct RunOptions {
    ViewOptions view;
    bool require_traffic = false;
    std::vector<std::string> command;
};

struct PingOptions {
    std::string address;
    ViewOptions view;
    unsigned count = 4;  // 0: until interrupted
    double interval_seconds = 1;
    double timeout_seconds = 1;
    bool quiet = false;
};

int run(const RunOptions& options);
int env(const ViewOptions& options);
int link_add(LinkSettings settings, const std::optional<std::string>& configuration = {});
int link_show(bool json);
int link_del(const std::string& name);
int stat(const std::string& name, bool json);
int ping(const PingOptions& options);
int doctor(const DoctorOptions& options);

namespace bench {
int run(const Options& options);
int compare(const CompareOptions& options);
}  // namespace bench
int fault(const std::string& name, const abi::SetFaults& rates);

}  // namespace uroce::cli
