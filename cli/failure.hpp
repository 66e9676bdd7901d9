#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>

#include "common/os/process_limits.hpp"

namespace uroce::cli {

// Ends the command. Its text is for the user, and names the cause and the fix.
struct Failure : std::runtime_error {
    using std::runtime_error::runtime_error;
};

inline Failure system_failure(const std::string& what, int error = errno) {
    return Failure(what + ": " + cause_of(error));
}

}  // namespace uroce::cli
