#include "lab/program/command.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "common/os/clock.hpp"
#include "common/os/unique_fd.hpp"
#include "common/toml_file/units.hpp"
#include "lab/program/interruptions.hpp"

namespace uroce::tester {
namespace {

constexpr std::size_t max_output_bytes = 1 << 20;
constexpr int poll_milliseconds = 10;

std::vector<char*> pointers_to(std::vector<std::string>& words) {
    std::vector<char*> pointers(words.size() + 1);
    std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
    return pointers;
}

// Returns an errno, or 0.
int spawn(pid_t& child, std::vector<std::string> words, const std::string& folder,
          const std::string& phase, int output) {
    std::vector<std::string> variables{"UROCE_LAB_PHASE=" + phase};
    for (char** variable = environ; *variable != nullptr; ++variable) {
        if (!std::string_view(*variable).starts_with("UROCE_LAB_PHASE="))
            variables.emplace_back(*variable);
    }
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    ::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    if (!folder.empty()) ::posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
    posix_spawnattr_t attributes;
    ::posix_spawnattr_init(&attributes);
    ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    const int error = ::posix_spawnp(&child, words.front().c_str(), &actions, &attributes,
                                     pointers_to(words).data(), pointers_to(variables).data());
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&actions);
    return error;
}

// True if it read anything.
bool read_some(UniqueFd& pipe, std::string& output, int milliseconds) {
    pollfd watched{pipe.get(), POLLIN, 0};
    if (::poll(&watched, 1, milliseconds) <= 0) return false;
    std::array<char, 65536> piece{};
    const ssize_t size = ::read(pipe.get(), piece.data(), piece.size());
    if (size == 0) pipe.reset();
    if (size > 0 && output.size() <= max_output_bytes) output.append(piece.data(), size);
    return size > 0;
}

std::string failure_of(int status) {
    if (WIFSIGNALED(status))
        return std::string("it was ended by a signal: ") + ::strsignal(WTERMSIG(status));
    return WEXITSTATUS(status) == 0 ? ""
                                    : "it ended with status " + std::to_string(WEXITSTATUS(status));
}

}  // namespace

CommandRecord run_command(const std::vector<std::string>& words, const std::string& folder,
                          const std::string& phase, Time timeout) {
    CommandRecord record{.words = words};
    std::array<int, 2> ends{-1, -1};
    int error = ::pipe2(ends.data(), O_CLOEXEC) == 0 ? 0 : errno;
    UniqueFd pipe(ends[0]);
    pid_t child = 0;
    if (error == 0) error = spawn(child, words, folder, phase, UniqueFd(ends[1]).get());
    if (error != 0) {
        record.failure = std::string("it could not be started: ") + std::strerror(error);
        return record;
    }

    // The command's end counts, and not the pipe's, which a daemon that it started may keep.
    int status = 0;
    for (const Time end = monotonic_now() + timeout; ::waitpid(child, &status, WNOHANG) == 0;) {
        read_some(pipe, record.output, poll_milliseconds);
        if (monotonic_now() < end && !is_interrupted()) continue;
        record.failure = is_interrupted() ? "it was interrupted"
                                          : "it took more than " + toml_file::format_time(timeout);
        ::kill(-child, SIGKILL);
    }
    while (record.output.size() <= max_output_bytes && read_some(pipe, record.output, 0)) {
    }
    if (record.failure.empty()) record.failure = failure_of(status);
    if (record.output.size() > max_output_bytes) {
        record.output.resize(max_output_bytes);
        record.output += "\n[cut at 1 MiB]\n";
    }
    std::erase(record.output, '\r');
    return record;
}

}  // namespace uroce::tester
