#include "cli/system/process.hpp"

#include <fcntl.h>
#include <poll.h>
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

bool becomes_readable(int fd, std::chrono::milliseconds patience) {
    pollfd watched{fd, POLLIN, 0};
    return TEMP_FAILURE_RETRY(::poll(&watched, 1, static_cast<int>(patience.count()))) > 0;
}

std::optional<std::string> read_to_end(int fd, std::chrono::milliseconds patience) {
    std::string text;
    std::array<char, 16384> piece{};
    while (becomes_readable(fd, patience)) {
        const ssize_t size = TEMP_FAILURE_RETRY(::read(fd, piece.data(), piece.size()));
        if (size <= 0) return text;
        text.append(piece.data(), size);
    }
    return std::nullopt;
}

void leave_terminal() {
    ::setpgid(0, 0);
    const UniqueFd terminal(::open("/dev/tty", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
    if (terminal) ::ioctl(terminal.get(), TIOCNOTTY);
}

}  // namespace uroce::cli
