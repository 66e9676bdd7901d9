// The ranges that this process has registered, so that one that is being unmapped can be revoked.
//
// Hardware pins a region's pages, and an old key goes on reaching those. The NIC follows addresses,
// where the same key would reach whatever is mapped next.
#pragma once

#include <functional>
#include <map>
#include <utility>

#include "common/os/memory_map.hpp"
#include "host_abi/control.hpp"
#include "verbs_provider/link/lifeline.hpp"

namespace uroce::provider {

struct WatchList;

// Watches one region's range for as long as it exists.
class UnmapWatch {
public:
    // For a plain region, `on_disturbance` is called before any of it is unmapped or loses a
    // permission, and after the NIC has heard. It must not allocate.
    UnmapWatch(AddressRange range, const Lifeline& nic, abi::Handle region,
               std::function<void()> on_disturbance);
    UnmapWatch(const UnmapWatch&) = delete;
    ~UnmapWatch();

    bool has_lost_memory() const;

private:
    friend struct WatchList;
    // Watches are ordered by the number of bits in the range's size, and then by its start.
    using Index = std::multimap<std::pair<unsigned, std::uintptr_t>, UnmapWatch*>;

    AddressRange remaining_;  // a hole in its middle is known only to the NIC
    bool has_lost_memory_ = false;
    unsigned revocations_under_way_ = 0;
    const Lifeline& nic_;
    abi::Handle region_;
    std::function<void()> on_disturbance_;
    bool is_plain_ = on_disturbance_ != nullptr;
    WatchList& list_;
    Index::iterator place_;
};

// These three may be called from inside an allocator, and keep errno.
bool is_watched(AddressRange range);
// Returns once no NIC will touch the range again through the regions that lie there now.
void revoke_regions_in(AddressRange range);
// Returns once the provider will copy no more to or from those regions, which are no longer plain.
void disturb_regions_in(AddressRange range);

}  // namespace uroce::provider
