#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <iostream>

#include "cli/commands/commands.hpp"
#include "cli/link/watched_run.hpp"
#include "common/base/text.hpp"

namespace uroce::cli {
namespace {

constexpr int no_traffic_status = 1;

int die_of(int number) {
    const rlimit no_core{0, 0};
    ::setrlimit(RLIMIT_CORE, &no_core);
    std::signal(number, SIG_DFL);
    sigset_t only;
    ::sigemptyset(&only);
    ::sigaddset(&only, number);
    ::sigprocmask(SIG_UNBLOCK, &only, nullptr);
    std::raise(number);
    return signal_status_base + number;  // a container's first process survives its own signals
}

int run_requiring_traffic(const std::vector<std::string>& command, const View& view) {
    const WatchedRun run = run_watched(command, view);
    const int status = run.wait_status;
    if (WIFSIGNALED(status)) return die_of(WTERMSIG(status));
    if (WEXITSTATUS(status) != 0 || run.packets != 0) return WEXITSTATUS(status);
    std::cerr << "uroce: " << command.front() << " succeeded, but no " << run.packet_kind
              << " packet moved on " << comma_separated(view.links)
              << "; to learn whether it skipped RDMA or fell back to another transport, run it "
                 "under `uroce doctor --`\n";
    return no_traffic_status;
}

}  // namespace

int run(const RunOptions& options) {
    const View view = open_view(options.view, Hold::while_we_live);
    if (options.require_traffic) return run_requiring_traffic(options.command, view);
    become(options.command, view);
}

}  // namespace uroce::cli
