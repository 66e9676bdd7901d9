// What the kernel says about this process's memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "common/os/memory_map.hpp"
#include "common/os/unique_fd.hpp"

namespace uroce::provider {

std::size_t page_bytes();
// These round an address down, and up, to a page boundary.
std::uintptr_t page_start(std::uintptr_t address);
std::uintptr_t page_end(std::uintptr_t address);
AddressRange touched_pages(AddressRange range);

// Faults the pages in, and returns false if some cannot be. Before Linux 5.14 it does nothing.
bool populate(AddressRange range, bool for_writing);

// The calling thread must read it at once. It is empty, with errno set, where there is no /proc.
UniqueFd open_own_maps();

// The files of /proc through which a NIC reaches this process, whichever of its threads live.
struct MemoryFiles {
    UniqueFd memory;
    UniqueFd maps;
};
MemoryFiles open_memory_files();

}  // namespace uroce::provider
