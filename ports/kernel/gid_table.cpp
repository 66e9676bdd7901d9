#include "ports/kernel/gid_table.hpp"

namespace uroce {

std::vector<LinkAddress> GidTable::follow(std::vector<LinkAddress> addresses) {
    for (Entry& entry : entries_) {
        const auto found = std::ranges::find(addresses, entry.address.gid, &LinkAddress::gid);
        entry.present = found != addresses.end();
        if (entry.present) entry.address = *found;
    }
    std::stable_partition(addresses.begin(), addresses.end(),
                          [](const LinkAddress& address) { return is_ipv4(address.gid); });
    for (const LinkAddress& address : addresses) {
        if (Entry* entry = place_for(address.gid)) *entry = {address, true};
    }

    std::vector<LinkAddress> table;
    for (std::size_t index = 0; index < entries_.size(); ++index) {
        if (!entries_[index].present) continue;
        table.resize(index, {{}, 128});
        table.push_back(entries_[index].address);
    }
    return table;
}

// Programs use index 0 unless told otherwise, so it goes to the first address that could serve
// them.
GidTable::Entry* GidTable::place_for(const Gid& gid) {
    const auto first = [this](auto suits) {
        const auto found = std::ranges::find_if(entries_, suits);
        return found != entries_.end() ? &*found : nullptr;
    };
    if (Entry* own = first([&](const Entry& entry) { return entry.address.gid == gid; }))
        return own;
    Entry* zero = entries_.data();
    const bool kept_for_ipv4 = is_ipv4(zero->address.gid) && !is_ipv4(gid);
    if (!zero->present && !is_link_local(gid) && !kept_for_ipv4) return zero;
    Entry* unused =
        first([&](const Entry& entry) { return &entry != zero && entry.address.gid == Gid{}; });
    if (unused != nullptr) return unused;
    return first([&](const Entry& entry) { return &entry != zero && !entry.present; });
}

}  // namespace uroce
