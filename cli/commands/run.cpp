#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <iostream>

#include "cli/commands/commands.hpp"
#include "cli/link/report.hpp"
#include "cli/system/process.hpp"
#include "common/base/text.hpp"

namespace uroce::cli {
namespace {

// As shells report them.
constexpr int not_executable_status = 126;
constexpr int not_found_status = 127;
constexpr int signal_status_base = 128;

constexpr int no_traffic_status = 1;

[[noreturn]] void become(const std::vector<std::string>& command, const View& view) {
    for (const auto& [name, value] : view.variables) ::setenv(name.c_str(), value.c_str(), 1);
    const int error = execute(command);
    const bool not_in_path = error == ENOENT && command.front().find('/') == std::string::npos;
    std::cerr << "uroce: cannot run " << command.front() << ": "
              << (not_in_path ? "command not found; install it, or give its path"
                              : std::strerror(error))
              << '\n';
    ::_exit(error == ENOENT ? not_found_status : not_executable_status);
}

// Returns the command's wait status.
int run_as_child(const std::vector<std::string>& command, const View& view) {
    sigset_t awaited;
    sigset_t callers_mask;
    ::sigfillset(&awaited);
    // Job control reaches the whole process group, and must stop us too.
    for (const int number : {SIGTSTP, SIGTTIN, SIGTTOU}) ::sigdelset(&awaited, number);
    ::sigprocmask(SIG_BLOCK, &awaited, &callers_mask);
    const auto callers_handler = std::signal(SIGCHLD, SIG_DFL);

    const pid_t child = fork_process();
    if (child == 0) {
        ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // the one signal that cannot be passed on
        std::signal(SIGCHLD, callers_handler);
        ::sigprocmask(SIG_SETMASK, &callers_mask, nullptr);
        become(command, view);
    }
    int status = 0;
    while (::waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t signal{};
        if (::sigwaitinfo(&awaited, &signal) < 0 || signal.si_signo == SIGCHLD) continue;
        // What a terminal's keys send has reached the child already.
        const bool from_keyboard = signal.si_code == SI_KERNEL && signal.si_signo != SIGHUP;
        if (!from_keyboard) ::kill(child, signal.si_signo);
    }
    return status;
}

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

// The RoCE packets that a link has sent or received, also to and from itself. The counters of its
// port miss those, and take in ARP.
std::uint64_t packets_moved(LinkReport& report) {
    std::uint64_t packets = report.counters["rx_roce_packets"];
    for (const char priority : std::string_view("01234567"))
        packets += report.counters[std::string("tx_prio") + priority + "_packets"];
    return packets;
}

// By each link's start, so that a link that was restarted counts from zero.
std::map<double, std::uint64_t> packets_moved(const std::vector<LinkConnection>& links) {
    std::map<double, std::uint64_t> packets;
    for (const LinkConnection& link : links) {
        if (auto report = link.answers() ? report_of(link, {.omit_clients = 1}) : std::nullopt)
            packets[report->started_at] = packets_moved(*report);
    }
    return packets;
}

void insist_on_answers(const std::vector<LinkConnection>& links) {
    for (const LinkConnection& link : links) {
        if (!link.answers()) throw link.silence();
    }
}

int run_requiring_traffic(const std::vector<std::string>& command, const View& view) {
    std::vector<LinkConnection> links = LinkConnection::find_all(view.links);
    insist_on_answers(links);
    auto before = packets_moved(std::exchange(links, {}));
    const int status = run_as_child(command, view);
    if (WIFSIGNALED(status)) return die_of(WTERMSIG(status));
    if (WEXITSTATUS(status) != 0) return WEXITSTATUS(status);
    links = LinkConnection::find_all(view.links);
    for (const auto& [started_at, packets] : packets_moved(links)) {
        if (packets > before[started_at]) return 0;
    }
    insist_on_answers(links);
    std::cerr << "uroce: " << command.front() << " succeeded, but no RoCE packet moved on "
              << comma_separated(view.links)
              << "; check that it did not skip RDMA or fall back to another transport\n";
    return no_traffic_status;
}

}  // namespace

int run(const RunOptions& options) {
    const View view = open_view(options.view, Hold::while_we_live);
    if (options.require_traffic) return run_requiring_traffic(options.command, view);
    become(options.command, view);
}

}  // namespace uroce::cli
