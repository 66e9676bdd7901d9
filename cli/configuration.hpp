// A link's configuration file.
#pragma once

#include <string>

#include "cli/link_settings.hpp"

namespace uroce::cli {

// Adds what the file says, except where `settings` already says otherwise.
void apply_configuration(const std::string& path, LinkSettings& settings);

// Puts the file and line in front of a complaint from uroced, if a key is its cause.
std::string with_origin(const std::string& complaint, const LinkSettings& settings);

}  // namespace uroce::cli
