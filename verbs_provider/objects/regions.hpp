// Memory regions.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "verbs_provider/memory/layout.hpp"
#include "verbs_provider/memory/unmap_watch.hpp"
#include "verbs_provider/objects/use_count.hpp"

namespace uroce::provider {

struct Region : ibv_mr {
    std::uint64_t iova;
    std::uint32_t access;
    std::unique_ptr<UnmapWatch> watch;  // none if it is on-demand
    Use domain_use;
    Use device_memory_use;
};

ibv_mr* register_region(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                        unsigned access);
// If this fails, the region stays as it was.
void reregister_region(ibv_mr* mr, int changes, ibv_pd* pd, void* address, std::size_t length,
                       int access);
void deregister_region(ibv_mr* mr);
void advise_regions(ibv_pd* pd, ibv_advise_mr_advice advice, std::uint32_t flags, ibv_sge* ranges,
                    std::uint32_t count);

// The two halves of registering. The first fills in all but the watch, the handle and the keys.
Region describe_region(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                       unsigned given);
ibv_mr* add_region(Region&& described, const Layout& layout);

}  // namespace uroce::provider
