// Checks the descriptors that a client hands to its link.
#pragma once

#include "common/os/unique_fd.hpp"

namespace uroce {

// These throw for any other kind of descriptor, which might never say that the client has gone.
UniqueFd checked_pidfd(UniqueFd fd);
UniqueFd checked_lifeline(UniqueFd fd);

// Any other file could make the dataplane wait, or have it write there with the owner's rights.
UniqueFd checked_memory_file(UniqueFd fd, bool from_guest);
UniqueFd checked_maps_file(UniqueFd fd);

}  // namespace uroce
