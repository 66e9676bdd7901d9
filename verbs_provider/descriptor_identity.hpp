#pragma once

#include <sys/stat.h>

namespace uroce::provider {

// Tells whether a descriptor is still the one that we opened. A daemon closes all that it has, and
// the number may then be given to a file of its own.
struct DescriptorIdentity {
    static DescriptorIdentity of(int fd) {
        struct stat status {};
        ::fstat(fd, &status);
        return {status.st_dev, status.st_ino};
    }

    bool operator==(const DescriptorIdentity&) const = default;

    dev_t device;
    ino_t inode;
};

}  // namespace uroce::provider
