// Memory regions, memory windows and device memory.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>

#include "verbs_provider/memory/placement.hpp"
#include "verbs_provider/use_count.hpp"

namespace uroce::provider {

inline constexpr std::size_t max_device_memory_bytes = std::size_t{64} << 20;  // an allocation

struct Region : ibv_mr {
    std::uint64_t iova;
    std::uint32_t access;
    Placement placement;
    Use domain_use;
    Use device_memory_use;
};

ibv_mr* register_region(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                        unsigned access);
// The region is as it was if this fails.
void reregister_region(ibv_mr* mr, int changes, ibv_pd* pd, void* address, std::size_t length,
                       int access);
void deregister_region(ibv_mr* mr);
void advise_regions(ibv_pd* pd, ibv_advise_mr_advice advice, std::uint32_t flags, ibv_sge* ranges,
                    std::uint32_t count);

ibv_mw* allocate_window(ibv_pd* pd, ibv_mw_type type);
void deallocate_window(ibv_mw* mw);

ibv_dm* allocate_device_memory(ibv_context* context, ibv_alloc_dm_attr* attributes);
ibv_mr* register_device_memory(ibv_pd* pd, ibv_dm* dm, std::uint64_t offset, std::size_t length,
                               unsigned access);
void free_device_memory(ibv_dm* dm);

}  // namespace uroce::provider
