#pragma once

#include <sys/stat.h>

#include "common/os/memory_map.hpp"

namespace uroce::provider {

// Tells whether a descriptor is still the one that we opened. A daemon closes all that it has, and
// the number may then be given to a file of its own.
inline FileIdentity identity_of(int fd) {
    struct stat status {};
    ::fstat(fd, &status);
    return {status.st_dev, status.st_ino};
}

}  // namespace uroce::provider
