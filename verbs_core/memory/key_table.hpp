// Hands out keys, and checks every access against its key, bounds, rights and domain.
#pragma once

#include <span>

#include "common/base/number_table.hpp"
#include "common/base/random.hpp"
#include "host_abi/rings.hpp"
#include "verbs_core/memory/region.hpp"

namespace uroce {

// A key's top 24 bits find its grant, and its low byte changes each time a window is bound.
class KeyTable {
public:
    explicit KeyTable(const Randomness& random) : random_(random) {}

    // Sets the grant's key, and returns it.
    Key add(Grant& grant);
    // Under the registry's memory lock.
    void remove(Grant& grant);

    Extent local(Domain pd, Key key, std::uint64_t address, std::uint32_t length,
                 std::uint32_t access) const {
        const Grant* grant = grants_.find(number_of(key));
        if (grant == nullptr || grant->kind != Grant::Kind::region || grant->key != key) return {};
        return check(*grant, pd, address, length, access);
    }

    bool is_window(Key key) const {
        const Grant* grant = grants_.find(number_of(key));
        return grant != nullptr && grant->kind != Grant::Kind::region;
    }

    Extent remote(Domain pd, std::uint64_t qp_serial, Key key, std::uint64_t address,
                  std::uint32_t length, std::uint32_t access) const {
        const Grant* grant = find(key);
        if (grant == nullptr ||
            (grant->kind == Grant::Kind::window_type_2 && grant->bound_qp != qp_serial)) {
            return {};
        }
        return check(*grant, pd, address, length, access);
    }

    enum class Denial : std::uint8_t { unknown_key, not_this_qps, rights, bounds };
    // Why remote() has refused.
    Denial denial(Domain pd, std::uint64_t qp_serial, Key key, std::uint32_t access) const;

    // Visits the extents that hold `length` bytes from `offset` on, each with the bytes that came
    // before it. False if a key refuses or the list is too short.
    template <typename Visitor>
    bool for_each_extent(Domain pd, std::span<const abi::Sge> list, std::uint64_t offset,
                         std::uint32_t length, std::uint32_t access, Visitor&& visit) const {
        std::uint32_t done = 0;
        for (const abi::Sge& sge : list) {
            if (done == length) break;
            if (offset >= sge.length) {
                offset -= sge.length;
                continue;
            }
            const auto bytes =
                std::min(static_cast<std::uint32_t>(sge.length - offset), length - done);
            const Extent extent = local(pd, Key{sge.key}, sge.address + offset, bytes, access);
            if (!extent) return false;
            visit(extent, done);
            done += bytes;
            offset = 0;
        }
        return done == length;
    }

    // The bytes from `offset` on that lie in one entry of the list, up to `most`. None if its key
    // refuses.
    Extent extent_at(Domain pd, std::span<const abi::Sge> list, std::uint64_t offset,
                     std::uint32_t most, std::uint32_t access) const {
        for (const abi::Sge& sge : list) {
            if (offset < sge.length) {
                const auto bytes = std::min(static_cast<std::uint32_t>(sge.length - offset), most);
                return local(pd, Key{sge.key}, sge.address + offset, bytes, access);
            }
            offset -= sge.length;
        }
        return {};
    }

    bool bind_window(Domain pd, std::uint64_t qp_serial, const abi::SendEntry::Bind& bind);
    // Only a type 2 window can be invalidated.
    bool invalidate(Domain pd, Key key);
    // A peer may invalidate only what it could reach.
    bool invalidate_for_peer(Domain pd, std::uint64_t qp_serial, Key key);

private:
    static std::uint32_t number_of(Key key) { return static_cast<std::uint32_t>(key) >> 8; }

    Grant* find(Key key) const {
        Grant* grant = grants_.find(number_of(key));
        return grant != nullptr && grant->key == key ? grant : nullptr;
    }

    static Extent check(const Grant& grant, Domain pd, std::uint64_t address, std::uint32_t length,
                        std::uint32_t access) {
        if (grant.pd != pd || (grant.access & access) != access || !grant.covers(address, length)) {
            return {};
        }
        const std::uint64_t offset = grant.region_offset + (address - grant.iova);
        if (grant.region == nullptr || grant.region->has_revoked(offset, length)) return {};
        return {grant.region, offset, length};
    }

    NumberTable<Grant> grants_;
    Randomness random_;
};

}  // namespace uroce
