// Who may connect to a link, and what they may hand it.
#pragma once

#include <string>

#include "common/os/unique_fd.hpp"
#include "link_settings/settings.hpp"

namespace uroce {

// For the owner and the link's group alone. The caller holds the link's lock.
UniqueFd listen_at(const std::string& path, const std::optional<Group>& group);

// These throw for any other kind of descriptor, which might never say that the client has gone.
UniqueFd checked_pidfd(UniqueFd fd);
UniqueFd checked_lifeline(UniqueFd fd);

// Any other file could make the dataplane wait, or have it write there with the owner's rights.
UniqueFd checked_memory_file(UniqueFd fd, bool from_guest);
UniqueFd checked_maps_file(UniqueFd fd);

}  // namespace uroce
