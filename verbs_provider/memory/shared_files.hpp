// Descriptors for memory that the NIC can map.
#pragma once

#include <cstdint>
#include <memory>

#include "common/os/memory_map.hpp"
#include "common/os/unique_fd.hpp"

namespace uroce::provider {

using SharedFd = std::shared_ptr<const UniqueFd>;

// A memfd that nobody can shrink under the NIC. Null, with errno set, on failure.
SharedFd create_sealed_file(const char* name, std::uint64_t size);

// The regular file behind a shared mapping. Null if it cannot be had.
SharedFd file_behind(const MappedArea& area, bool for_writing);

// Whether the file is on tmpfs or hugetlbfs, as memfds are.
bool lives_in_memory(int fd);

}  // namespace uroce::provider
