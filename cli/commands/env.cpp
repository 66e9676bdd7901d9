#include <iostream>

#include "cli/commands/commands.hpp"

namespace uroce::cli {
namespace {

std::string shell_quoted(const std::string& text) {
    std::string quoted = "'";
    for (const char c : text) quoted += c == '\'' ? "'\\''" : std::string(1, c);
    return quoted + "'";
}

}  // namespace

int env(const ViewOptions& options) {
    // The exports may be used long after this process and its parent have ended.
    const View view = open_view(options, Hold::until_deleted);
    for (const auto& [name, value] : view.variables) {
        std::cout << "export " << name << '=' << shell_quoted(value) << '\n';
    }
    for (const std::string& link : view.links) {
        if (!is_automatic_link(link)) continue;
        std::cerr << "uroce: link " << link << " runs until `uroce link del " << link << "`\n";
    }
    return 0;
}

}  // namespace uroce::cli
