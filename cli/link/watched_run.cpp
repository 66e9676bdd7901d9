#include "cli/link/watched_run.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <iostream>

#include "cli/link/report.hpp"
#include "cli/system/process.hpp"

namespace uroce::cli {
namespace {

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

// The packets that a link has sent or received, also to and from itself. The counters of a RoCE
// link's port miss those, and take in ARP.
std::uint64_t packets_moved(LinkReport& report) {
    if (report.is_iwarp())
        return report.counters["port_xmit_packets"] + report.counters["port_rcv_packets"];
    std::uint64_t packets = report.counters["rx_roce_packets"];
    for (const char priority : std::string_view("01234567"))
        packets += report.counters[std::string("tx_prio") + priority + "_packets"];
    return packets;
}

// By each link's start, so that a link that was restarted counts from zero.
std::map<double, LinkReport> reports_of(const std::vector<LinkConnection>& links) {
    std::map<double, LinkReport> reports;
    for (const LinkConnection& link : links) {
        if (auto report = link.answers() ? report_of(link, {.omit_clients = 1}) : std::nullopt)
            reports[report->started_at] = *report;
    }
    return reports;
}

void insist_on_answers(const std::vector<LinkConnection>& links) {
    for (const LinkConnection& link : links) {
        if (!link.answers()) throw link.silence();
    }
}

}  // namespace

void become(const std::vector<std::string>& command, const View& view) {
    for (const auto& [name, value] : view.variables) ::setenv(name.c_str(), value.c_str(), 1);
    const int error = execute(command);
    const bool not_in_path = error == ENOENT && command.front().find('/') == std::string::npos;
    std::cerr << "uroce: cannot run " << command.front() << ": "
              << (not_in_path ? "command not found; install it, or give its path"
                              : std::strerror(error))
              << '\n';
    ::_exit(error == ENOENT ? not_found_status : not_executable_status);
}

WatchedRun run_watched(const std::vector<std::string>& command, const View& view) {
    std::vector<LinkConnection> links = LinkConnection::find_all(view.links);
    insist_on_answers(links);
    auto before = reports_of(std::exchange(links, {}));
    WatchedRun run{.wait_status = run_as_child(command, view)};
    for (const auto& [started_at, report] : before) {
        if (report.is_iwarp()) run.iwarp_links.insert(report.name);
    }
    run.packet_kind = run.iwarp_links.empty()                   ? "RoCE"
                      : run.iwarp_links.size() == before.size() ? "iWARP"
                                                                : "RDMA";
    links = LinkConnection::find_all(view.links);
    for (auto& [started_at, report] : reports_of(links))
        run.packets += packets_moved(report) - packets_moved(before[started_at]);
    if (run.wait_status == 0 && run.packets == 0) insist_on_answers(links);
    return run;
}

}  // namespace uroce::cli
