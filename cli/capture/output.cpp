#include "cli/capture/output.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>

#include "cli/failure.hpp"

namespace uroce::cli {

// A new file is private, since packets hold programs' memory and its keys.
CaptureOutput::CaptureOutput(const std::string& path)
    : name_(path == "-" ? "standard output" : path), is_standard_output_(path == "-") {
    fd_.reset(path == "-" ? ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                          : ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY,
                                   S_IRUSR | S_IWUSR));
    if (!fd_) throw system_failure("cannot write to " + name_);
    if (::isatty(fd()) != 0) {
        throw Failure(name_ + " is a terminal, and a capture is not text; give --output FILE, " +
                      "or pipe it into `tshark -r -`");
    }
    original_flags_ = ::fcntl(fd(), F_GETFL);
    ::fcntl(fd(), F_SETFL, original_flags_ | O_NONBLOCK);
    std::signal(SIGPIPE, SIG_IGN);
}

void CaptureOutput::discard_old_contents() {
    // A pipe or a device has none.
    if (!is_standard_output_ && ::ftruncate(fd(), 0) != 0 && errno != EINVAL) {
        throw system_failure("cannot write to " + name_);
    }
}

// The shell may give the same pipe to another command.
CaptureOutput::~CaptureOutput() {
    ::fcntl(fd(), F_SETFL, original_flags_);
}

bool CaptureOutput::flush_some() {
    while (flushed_bytes_ < buffer_.size()) {
        const ssize_t bytes =
            ::write(fd(), &buffer_[flushed_bytes_], buffer_.size() - flushed_bytes_);
        if (bytes >= 0) {
            flushed_bytes_ += bytes;
        } else if (errno == EAGAIN || errno == EINTR) {
            return true;
        } else if (errno == EPIPE || errno == ECONNRESET) {
            return false;
        } else {
            throw system_failure("cannot write to " + name_);
        }
    }
    buffer_.clear();
    flushed_bytes_ = 0;
    return true;
}

}  // namespace uroce::cli
