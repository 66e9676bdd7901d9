// The table's flags, and uroced's command line, which is how a request reaches uroced.
#pragma once

#include "link_settings/request.hpp"

// CLI11 is slow to compile, so its header stays out of this one.
namespace CLI {
class App;
}

namespace uroce {

// Adds a flag for each row of the table. Parsing then puts their values into `request`.
void add_setting_flags(CLI::App& command, LinkRequest& request);

struct UrocedArguments {
    LinkRequest request;
    int ready_fd = -1;
    bool only_check = false;
    std::string answer;  // to --help or --version, in place of a link
};

// Throws an Error for a word that is not one of the flags.
UrocedArguments read_uroced_arguments(int argc, char** argv, const std::string& version);
// Gives the words from which uroced reads this request.
std::vector<std::string> uroced_arguments_for(const LinkRequest& request);

}  // namespace uroce
