// Descriptors for memory that the NIC can map.
#pragma once

#include <cstdint>
#include <memory>

#include "common/os/memory_map.hpp"
#include "common/os/unique_fd.hpp"

namespace uroce::provider {

using SharedFd = std::shared_ptr<const UniqueFd>;

// A memfd that nobody can shrink under the NIC. Empty, with errno set, on failure.
UniqueFd create_sealed_memfd(const char* name, std::uint64_t size);

// A search for the files of one region. It lists the program's descriptors at most once, however
// many of the files have none.
struct FileSearch {
    bool for_writing;
    bool has_surveyed = false;
};

// The regular file behind a shared mapping. Null if it cannot be had.
SharedFd file_behind(const MappedArea& area, FileSearch& search);

// Whether the file is on tmpfs or hugetlbfs, as memfds are.
bool lives_in_memory(int fd);

}  // namespace uroce::provider
