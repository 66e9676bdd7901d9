// Device memory, which here is memory that the program and the NIC both map.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>

namespace uroce::provider {

inline constexpr std::size_t max_device_memory_bytes = std::size_t{64} << 20;  // an allocation

ibv_dm* allocate_device_memory(ibv_context* context, ibv_alloc_dm_attr* attributes);
ibv_mr* register_device_memory(ibv_pd* pd, ibv_dm* dm, std::uint64_t offset, std::size_t length,
                               unsigned access);
void free_device_memory(ibv_dm* dm);

}  // namespace uroce::provider
