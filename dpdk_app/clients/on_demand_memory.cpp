#include "dpdk_app/clients/on_demand_memory.hpp"

namespace uroce {

std::size_t OnDemandMemory::transfer(std::span<const Copy> copies, bool writing) {
    if (const auto whole = memory_.try_by_pid(copies, writing)) return *whole;
    return memory_.transfer_by_file(permitted(copies, writing ? PROT_WRITE : PROT_READ), writing);
}

std::span<const Copy> OnDemandMemory::permitted(std::span<const Copy> copies, int protection) {
    const std::scoped_lock lock(maps_mutex_);
    AddressRange known;  // a burst's copies mostly lie in one mapping, which is looked up once
    for (std::size_t i = 0; i != copies.size(); ++i) {
        const AddressRange wanted{copies[i].remote, copies[i].remote + copies[i].length};
        if (wanted.empty()) return copies.first(i);
        if (known.within(wanted) != wanted)
            known = accessible_run(maps_file_.get(), wanted, protection);
        if (known.within(wanted) != wanted) return copies.first(i);
    }
    return copies;
}

}  // namespace uroce
