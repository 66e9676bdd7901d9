// Who may connect to a link.
#pragma once

#include "common/os/unique_fd.hpp"
#include "link_settings/settings.hpp"

namespace uroce {

// For the owner and the link's group alone. The caller holds the link's lock.
UniqueFd listen_at(const std::string& path, const std::optional<Group>& group);

}  // namespace uroce
