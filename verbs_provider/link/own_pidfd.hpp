#pragma once

#include "common/os/unique_fd.hpp"

namespace uroce::provider {

// By this a link learns that the process has ended. On failure it is empty, and errno is set.
UniqueFd open_own_pidfd();

}  // namespace uroce::provider
