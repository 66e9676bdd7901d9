// The subcommands. Each returns the exit status, or throws Failure.
#pragma once

#include <string>
#include <vector>

#include "cli/launcher.hpp"
#include "cli/view.hpp"

namespace uroce::cli {

struct RunOptions {
    ViewOptions view;
    bool require_traffic = false;
    std::vector<std::string> command;
};

int run(const RunOptions& options);
int env(const ViewOptions& options);
int link_add(LinkSettings settings, bool foreground);
int link_show(bool json);
int link_del(const std::string& name);
int stat(const std::string& name, bool json);

}  // namespace uroce::cli
