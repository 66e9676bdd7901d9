// Finds the descriptor that the program has for a file, without looking at all of them each time.
#pragma once

#include "common/os/memory_map.hpp"

namespace uroce::provider {

// Whether `fd` is open on that regular file.
bool refers_to(int fd, FileIdentity file);

inline bool has_path(const MappedArea& area) {
    return !area.name.ends_with(" (deleted)");
}

// Returns one of the program's own descriptors for the area's file, or -1. Among many descriptors
// it may miss that of a file which has a path, unless remember_descriptor has named it.
int find_own_descriptor(const MappedArea& area);
void remember_descriptor(FileIdentity file, int fd);

}  // namespace uroce::provider
