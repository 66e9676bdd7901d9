// The way into a client's memory for on-demand regions. Their pages were not checked when they were
// registered, so each access must respect the protection that the page has then.
#pragma once

#include <mutex>

#include "common/os/memory_map.hpp"
#include "dpdk_app/clients/process_memory.hpp"

namespace uroce {

class OnDemandMemory final : public AddressSpace {
public:
    // `maps_file` is the /proc/self/maps that the client opened.
    OnDemandMemory(ProcessMemory& memory, UniqueFd maps_file)
        : memory_(memory), maps_file_(std::move(maps_file)) {}

    std::size_t read(std::span<const Copy> copies) override { return transfer(copies, false); }
    std::size_t write(std::span<const Copy> copies) override { return transfer(copies, true); }

private:
    std::size_t transfer(std::span<const Copy> copies, bool writing);
    // The copies up to the first that meets a page without the protection.
    std::span<const Copy> permitted(std::span<const Copy> copies, int protection);

    ProcessMemory& memory_;
    std::mutex maps_mutex_;
    UniqueFd maps_file_;
};

}  // namespace uroce
