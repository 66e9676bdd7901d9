#pragma once

#include <stdexcept>

namespace uroce {

// Something is wrong with the command line. The text is for the user.
struct UsageError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

}  // namespace uroce
