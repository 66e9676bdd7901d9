// Starting uroced.
#pragma once

#include "cli/link_settings.hpp"

namespace uroce::cli {

// Returns true once the link's device can be opened, and false if its name is in use. The link is
// no child of the caller's, and shares no descriptor, terminal or signal with it.
bool start_link(const LinkSettings& settings);

// Fails with what uroced has against the settings. Starts no link.
void check_settings(const LinkSettings& settings);

[[noreturn]] void become_link(const LinkSettings& settings);

}  // namespace uroce::cli
