// Finds the descriptor that the program has for a file, without looking at all of them each time.
#pragma once

#include "host_abi/memory_map.hpp"

namespace uroce::provider {

// Whether `fd` is open on that regular file.
bool refers_to(int fd, FileIdentity file);

// One of the program's own descriptors for the area's file, or -1.
int find_own_descriptor(const MappedArea& area);

}  // namespace uroce::provider
