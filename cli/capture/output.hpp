// Where a capture goes. Writing never waits for a reader, so that signals and limits still act.
#pragma once

#include <string>

#include "common/os/unique_fd.hpp"

namespace uroce::cli {

class CaptureOutput {
public:
    // "-" is standard output. A FIFO opens when its reader comes.
    explicit CaptureOutput(const std::string& path);
    CaptureOutput(const CaptureOutput&) = delete;
    CaptureOutput& operator=(const CaptureOutput&) = delete;
    ~CaptureOutput();

    // Apart from opening, so that a capture that the link refuses costs no file.
    void discard_old_contents();

    int fd() const { return fd_.get(); }

    // Append to it.
    std::string& buffer() { return buffer_; }
    bool is_flushed() const { return buffer_.empty(); }
    // Writes as much as will be taken. False if the reader has gone.
    bool flush_some();

private:
    std::string name_;
    bool is_standard_output_;
    UniqueFd fd_;
    int original_flags_ = 0;
    std::string buffer_;
    std::size_t flushed_bytes_ = 0;
};

}  // namespace uroce::cli
