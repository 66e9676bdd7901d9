#include "cli/commands/commands.hpp"
#include "cli/failure.hpp"
#include "cli/system/installation.hpp"
#include "cli/system/process.hpp"

namespace uroce::cli {

int hand_over(const std::string& subcommand, std::vector<std::string> words) {
    words.insert(words.begin(), installed_path("uroce-" + subcommand));
    forget_provider();  // DPDK's own drivers need the real libibverbs
    const int error = execute(words);
    throw system_failure("cannot start " + words.front(), error);
}

}  // namespace uroce::cli
