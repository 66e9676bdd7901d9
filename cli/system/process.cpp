#include "cli/system/process.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "cli/failure.hpp"
#include "common/os/unique_fd.hpp"

namespace uroce::cli {

int execute(const std::vector<std::string>& words) {
    std::vector<char*> pointers;
    pointers.reserve(words.size() + 1);
    for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
    pointers.push_back(nullptr);
    ::execvp(words.front().c_str(), pointers.data());
    return errno;
}

pid_t fork_process() {
    const pid_t child = ::fork();
    if (child < 0) throw system_failure("cannot start a process");
    return child;
}

int reap(pid_t child) {
    int status = 0;
    TEMP_FAILURE_RETRY(::waitpid(child, &status, 0));
    return status;
}

bool has_events(int fd, short events, std::chrono::milliseconds patience) {
    pollfd watched{fd, events, 0};
    return TEMP_FAILURE_RETRY(::poll(&watched, 1, static_cast<int>(patience.count()))) > 0;
}

bool read_some(int fd, std::string& text) {
    std::array<char, 16384> piece{};
    const ssize_t size = TEMP_FAILURE_RETRY(::read(fd, piece.data(), piece.size()));
    if (size > 0) text.append(piece.data(), size);
    return size > 0;
}

std::optional<std::string> read_to_end(int fd, std::chrono::milliseconds patience) {
    std::string text;
    while (has_events(fd, POLLIN, patience)) {
        if (!read_some(fd, text)) return text;
    }
    return std::nullopt;
}

void leave_terminal(int output, Session session) {
    if (session == Session::own) {
        ::setsid();
    } else {
        ::setpgid(0, 0);
    }
    if (const UniqueFd terminal{::open("/dev/tty", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)})
        ::ioctl(terminal.get(), TIOCNOTTY);
    ::dup2(::open("/dev/null", O_RDONLY), STDIN_FILENO);
    ::dup2(output, STDOUT_FILENO);
    ::dup2(output, STDERR_FILENO);
}

}  // namespace uroce::cli
