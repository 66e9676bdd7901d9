// Starting uroced.
#pragma once

#include "cli/system/process.hpp"
#include "link_settings/request.hpp"

namespace uroce::cli {

// Returns true once the link's device can be opened, and false if its name is in use. The link is
// no child of the caller's, and shares no descriptor, terminal or signal with it.
bool start_link(const LinkRequest& request, Session session = Session::inherited);

[[noreturn]] void become_link(const LinkRequest& request);

}  // namespace uroce::cli
