#pragma once

#include <stdexcept>
#include <string>

#include "common/base/text.hpp"

namespace uroce {

// Something is wrong with a file that the user named, or with what it says. The text is for that
// user, and has no control characters.
struct Mistake : std::runtime_error {
    explicit Mistake(const std::string& text) : std::runtime_error(printable(text)) {}
};

}  // namespace uroce
