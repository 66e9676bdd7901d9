#include "verbs_provider/memory/plain_regions.hpp"

#include "verbs_provider/boundary.hpp"

namespace uroce::provider {

PlainRegions::PlainRegions() : memory_(Mapping::anonymous(sizeof(Table))) {
    require(static_cast<bool>(memory_), ENOMEM);
    table().is_of_this_process = ::madvise(memory_.data(), memory_.size(), MADV_WIPEONFORK) == 0;
}

void PlainRegions::add(std::uint32_t key, AddressRange range) {
    for (std::uint32_t choice = 0; choice != slots_per_key && is_of_this_process(); ++choice) {
        Slot& slot = slot_for(key, choice);
        if (std::uint32_t found = vacant; !slot.key.compare_exchange_strong(found, being_filled))
            continue;
        slot.start = range.start;
        slot.size = range.size();
        slot.key = key;
        return;
    }
}

void PlainRegions::remove(std::uint32_t key) {
    if (Slot* slot = find(key)) slot->key.compare_exchange_strong(key, vacant);
}

}  // namespace uroce::provider
