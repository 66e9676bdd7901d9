#include "verbs_core/memory/key_table.hpp"

#include <cassert>

namespace uroce {
namespace {

constexpr std::uint32_t tag_mask = 0xff;

void unbind(Grant& window) {
    if (window.region != nullptr) --window.region->bound_windows;
    window.region = nullptr;
    window.access = 0;
    window.length = 0;
}

bool region_allows(const Grant& region, const abi::SendEntry::Bind& bind) {
    const bool writes =
        (bind.access & (abi::access::remote_write | abi::access::remote_atomic)) != 0;
    const std::uint32_t needed = abi::access::bind_window | (writes ? abi::access::local_write : 0);
    return region.kind == Grant::Kind::region && (region.access & needed) == needed &&
           region.covers(bind.address, bind.length);
}

}  // namespace

Key KeyTable::add(Grant& grant) {
    assert(grants_.size() < abi::shares_of_a_link * abi::max_keys);
    // Programs use 0 and ~0 for "no key", so neither end of the range is given out.
    const std::uint32_t number = grants_.choose_number(
        [this] { return static_cast<std::uint32_t>(1 + random_() % (mask_24_bits - 1)); });
    const Key key{number << 8 | static_cast<std::uint32_t>(random_() & tag_mask)};
    grant.key = key;
    grants_.insert(number, grant);
    return key;
}

void KeyTable::remove(Grant& grant) {
    if (grant.kind != Grant::Kind::region) unbind(grant);
    grants_.erase(number_of(grant.key));
}

KeyTable::Denial KeyTable::denial(Domain pd, std::uint64_t qp_serial, Key key,
                                  std::uint32_t access) const {
    const Grant* grant = find(key);
    if (grant == nullptr || grant->region == nullptr) return Denial::unknown_key;
    if (grant->pd != pd ||
        (grant->kind == Grant::Kind::window_type_2 && grant->bound_qp != qp_serial)) {
        return Denial::not_this_qps;
    }
    return (grant->access & access) != access ? Denial::rights : Denial::bounds;
}

bool KeyTable::bind_window(Domain pd, std::uint64_t qp_serial, const abi::SendEntry::Bind& bind) {
    Grant* window = grants_.find(number_of(Key{bind.window_key}));
    if (window == nullptr || window->kind == Grant::Kind::region || window->pd != pd) return false;

    // Type 2 must be invalidated between binds. Type 1 is invalidated by binding it to nothing.
    const bool zero_based = (bind.access & abi::access::zero_based) != 0;
    if (window->kind == Grant::Kind::window_type_2 ? window->region != nullptr || bind.length == 0
                                                   : zero_based) {
        return false;
    }
    const Grant* region = bind.length != 0 ? find(Key{bind.region_key}) : nullptr;
    if (bind.length != 0 &&
        (region == nullptr || region->pd != pd || !region_allows(*region, bind))) {
        return false;
    }

    unbind(*window);
    window->key = Key{(bind.window_key & ~tag_mask) | (bind.new_key & tag_mask)};
    if (region == nullptr) return true;
    window->access = bind.access;
    window->iova = zero_based ? 0 : bind.address;
    window->length = bind.length;
    window->region = region->region;
    window->region_offset = bind.address - region->iova;
    window->bound_qp = qp_serial;
    ++window->region->bound_windows;
    return true;
}

bool KeyTable::invalidate(Domain pd, Key key) {
    Grant* window = find(key);
    if (window == nullptr || window->kind != Grant::Kind::window_type_2 || window->pd != pd) {
        return false;
    }
    unbind(*window);
    return true;
}

bool KeyTable::invalidate_for_peer(Domain pd, std::uint64_t qp_serial, Key key) {
    const Grant* window = find(key);
    return window != nullptr && window->bound_qp == qp_serial && invalidate(pd, key);
}

}  // namespace uroce
