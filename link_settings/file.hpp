// A link's configuration file.
#pragma once

#include "link_settings/request.hpp"

namespace uroce {

// Adds the file's settings to those of the flags, which override them, and returns its key
// `foreground`. Throws a Mistake if the file's form is wrong. Its values are checked later.
bool add_file_settings(const std::string& path, LinkRequest& request);

}  // namespace uroce
