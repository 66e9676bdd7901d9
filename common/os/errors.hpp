// Errors off the packet path. Their text is meant for the user.
#pragma once

#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <string>

#include "common/os/process_limits.hpp"
#include "common/os/unique_fd.hpp"

namespace uroce {

class Error : public std::runtime_error {
public:
    explicit Error(int error_number, const std::string& explanation = {})
        : std::runtime_error(explanation), number_(error_number) {}

    int number() const { return number_; }

private:
    int number_;
};

[[noreturn]] inline void throw_errno(const std::string& action, int number = errno) {
    throw Error(number, "cannot " + action + ": " + cause_of(number));
}

inline UniqueFd checked_fd(int fd, const char* action) {
    if (fd < 0) throw_errno(action);
    return UniqueFd(fd);
}

}  // namespace uroce
