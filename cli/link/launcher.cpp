#include "cli/link/launcher.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>

#include "cli/link/connection.hpp"
#include "cli/system/installation.hpp"
#include "cli/system/process.hpp"
#include "common/base/text.hpp"
#include "common/os/files.hpp"
#include "link_settings/command_line.hpp"

namespace uroce::cli {
namespace {

constexpr std::chrono::seconds start_patience{60};
constexpr rlim_t max_kept_log_bytes = 1 << 20;
constexpr int ready_fd = 3;
constexpr int name_in_use_status = 3;
// The outcome of a start is one of these, or else a sentence for the user.
constexpr std::string_view ready = "ready\n";
constexpr std::string_view name_in_use = "in use\n";

// Moves a descriptor above those that uroced is given.
UniqueFd out_of_the_way(int fd) {
    const UniqueFd low(fd);
    return low ? UniqueFd(::fcntl(low.get(), F_DUPFD_CLOEXEC, ready_fd + 1)) : UniqueFd();
}

struct Pipe {
    Pipe() {
        std::array<int, 2> ends{};
        if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw system_failure("cannot make a pipe");
        reader = out_of_the_way(ends[0]);
        writer = out_of_the_way(ends[1]);
        if (!reader || !writer) throw system_failure("cannot make a pipe");
    }
    UniqueFd reader;
    UniqueFd writer;
};

[[noreturn]] void exit_saying(int fd, std::string_view text) {
    ::_exit(::write(fd, text.data(), text.size()) < 0 ? 2 : 1);
}

std::vector<std::string> uroced_command(const LinkRequest& request) {
    std::vector<std::string> words = uroced_arguments_for(request);
    words.insert(words.begin(), installed_path("uroced"));
    return words;
}

// DPDK's mlx5 driver loads libibverbs, and must get the real one.
Failure execute_uroced(const std::vector<std::string>& command) {
    forget_provider();
    const int error = execute(command);
    return system_failure("cannot run " + command.front(), error);
}

// Appends, because the log may belong to a running link of the same name.
UniqueFd open_log(const std::string& path) {
    UniqueFd log = out_of_the_way(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600));
    const auto most_kept =
        static_cast<off_t>(std::min(max_kept_log_bytes, soft_limit(RLIMIT_FSIZE) / 2));
    if (!log || (::lseek(log.get(), 0, SEEK_END) > most_kept && ::ftruncate(log.get(), 0) != 0)) {
        const int error = errno;
        if (error == EMFILE) throw system_failure("cannot write " + path, error);
        throw Failure("cannot write " + path + ": " + std::strerror(error) + "; set " +
                      abi::runtime_dir_variable + " to a folder of your own");
    }
    return log;
}

void detach(int log, int ready_pipe, Session session) {
    leave_terminal(log, session);
    sigset_t none;
    ::sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
    ::dup2(ready_pipe, ready_fd);
    ::closefrom(ready_fd + 1);
}

// Describes a link that ended without a word to us. DPDK and the loader write theirs to the log.
std::string describe_end(int status, const std::string& logged) {
    const std::string end = WIFSIGNALED(status)
                                ? "was killed by signal " + std::to_string(WTERMSIG(status)) +
                                      " (" + ::strsignal(WTERMSIG(status)) + ")"
                                : "ended with status " + std::to_string(WEXITSTATUS(status));
    std::vector<std::string> lines = split(logged, "\n");
    // Frames of DPDK's backtrace start with their number.
    std::erase_if(lines, [](const std::string& line) { return std::isdigit(line.front()) != 0; });
    return end + " as it started" + (lines.empty() ? "" : ", after \"" + lines.back() + '"');
}

// Starts uroced as a child, and waits for the outcome.
std::string supervise_start(const LinkRequest& request, Session session) {
    const std::string folder = absolute_path(prepared_runtime_dir().path());
    if (std::getenv(abi::runtime_dir_variable) != nullptr) {
        ::setenv(abi::runtime_dir_variable, folder.c_str(), 1);
    }
    const std::string log_path = abi::RuntimeDir().log_path(request.name);
    const UniqueFd log = open_log(log_path);
    const auto logged_before = static_cast<std::size_t>(::lseek(log.get(), 0, SEEK_END));
    std::vector<std::string> command = uroced_command(request);
    command.insert(command.end(), {"--ready-fd", std::to_string(ready_fd)});
    // A link should keep no mount busy, but a vdev's arguments may be relative paths.
    if (request.find("vdev") == nullptr && ::chdir("/") != 0)
        throw system_failure("cannot enter /");

    Pipe pipe;
    std::signal(SIGCHLD, SIG_DFL);
    const pid_t link = fork_process();
    if (link == 0) {
        detach(log.get(), pipe.writer.get(), session);
        exit_saying(ready_fd, execute_uroced(command).what());
    }
    pipe.writer.reset();
    const std::optional<std::string> said = read_to_end(pipe.reader.get(), start_patience);
    if (said == ready) return *said;
    if (!said) ::kill(link, SIGKILL);

    const int status = reap(link);
    if (WIFEXITED(status) && WEXITSTATUS(status) == name_in_use_status) {
        return std::string(name_in_use);
    }
    if (said && !said->empty()) return trimmed(*said);
    std::string logged = system_file(log_path);
    logged.erase(0, logged_before);
    const std::string outcome = "link " + request.name + ' ' +
                                (said ? describe_end(status, logged) : "hung as it started") +
                                suspect_limits();
    ::dprintf(log.get(), "uroce: %s\n", outcome.c_str());
    return outcome + "; see " + log_path;
}

}  // namespace

bool start_link(const LinkRequest& request, Session session) {
    // The link is started by a go-between that leaves at once. Otherwise a program that `uroce run`
    // executes would find the link among its children.
    Pipe pipe;
    const pid_t go_between = fork_process();
    if (go_between == 0) {
        try {
            exit_saying(pipe.writer.get(), supervise_start(request, session));
        } catch (const std::exception& failure) {
            exit_saying(pipe.writer.get(), cause_of(failure));
        }
    }
    pipe.writer.reset();
    const std::string outcome = read_to_end(pipe.reader.get(), 2 * start_patience).value_or("");
    reap(go_between);
    if (outcome == ready || outcome == name_in_use) return outcome == ready;
    throw Failure(outcome.empty() ? "the start of link " + request.name + " was cut short"
                                  : outcome);
}

void become_link(const LinkRequest& request) {
    throw execute_uroced(uroced_command(request));
}

}  // namespace uroce::cli
