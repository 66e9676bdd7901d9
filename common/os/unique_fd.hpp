#pragma once

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

namespace uroce {

// It is never 0, 1 or 2. In a process that has closed one of those, text for the terminal would
// otherwise land in our socket or file. With no other number free, it is empty and errno is set.
class UniqueFd {
public:
    UniqueFd() = default;
    explicit UniqueFd(int fd) : fd_(above_standard_streams(fd)) {}
    UniqueFd(UniqueFd&& other) noexcept : fd_(other.release()) {}
    UniqueFd& operator=(UniqueFd&& other) noexcept {
        reset(other.release());
        return *this;
    }
    ~UniqueFd() { reset(); }

    explicit operator bool() const { return fd_ >= 0; }
    int get() const { return fd_; }
    int release() { return std::exchange(fd_, -1); }

    void reset(int fd = -1) {
        close(fd_);
        fd_ = above_standard_streams(fd);
    }

private:
    // Keeps errno, and unlike ::close is no cancellation point, which a destructor must not be.
    static void close(int fd) {
        const int saved = errno;
        if (fd >= 0) ::syscall(SYS_close, fd);
        errno = saved;
    }

    static int above_standard_streams(int fd) {
        if (fd < 0 || fd > STDERR_FILENO) return fd;
        const bool closes_on_exec = (::fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0;
        const int moved =
            ::fcntl(fd, closes_on_exec ? F_DUPFD_CLOEXEC : F_DUPFD, STDERR_FILENO + 1);
        close(fd);
        return moved;
    }

    int fd_ = -1;
};

inline UniqueFd open_pidfd(pid_t pid) {
    return UniqueFd(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
}

}  // namespace uroce
