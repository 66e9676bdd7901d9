#pragma once

#include <algorithm>
#include <bit>
#include <optional>
#include <vector>

#include "common/base/random.hpp"
#include "common/base/time.hpp"
#include "common/net/address.hpp"
#include "common/net/neighbour_source.hpp"
#include "host_abi/qp_health.hpp"
#include "roce_engine/congestion/settings.hpp"
#include "roce_engine/wire/layout.hpp"

namespace uroce {

struct EngineConfig {
    MacAddress mac{};
    std::vector<LinkAddress> addresses;  // the GID table; an empty entry's GID is zero
    std::uint32_t max_path_mtu = wire::max_path_mtu;

    // For destinations outside the addresses' subnets, at most one for each IP version.
    std::vector<Gid> gateways;

    std::uint16_t vlan = 0;  // 0 for none

    // With one, the addresses are someone else's too, who answers ARP and ping for them.
    NeighbourSource* neighbour_source = nullptr;

    // The port brings back all that it is given, and nobody else is on it. On any other port the
    // engine itself turns round the frames that are addressed to it.
    bool loopback = false;

    // Every core has a queue of the port, so a QP is best served by the one that its frames reach.
    bool moves_qps = false;

    // The link tells switches of its multicast groups, since no kernel does it.
    bool reports_groups = false;

    // What a QP may have unacknowledged, unless it has lost some lately. Each packet counts as a
    // whole path MTU, and the lower limit holds.
    std::uint32_t window_bytes = 1 << 20;
    std::uint32_t window_packets = UINT32_MAX;
    // A READ's pieces are not made shorter than this, unless that is over half the window.
    std::uint32_t least_read_piece = 0;

    // What the link offers its peers, and accepts from them.
    abi::Recovery recovery = abi::Recovery::go_back_n;
    // Under selective repeat, how far a QP may send, and will hold, beyond a missing packet.
    std::uint32_t span_bytes = 64 << 20;

    // Unlike hardware, a peer that is a process can be off its core for several time slices.
    Time min_ack_timeout = std::chrono::milliseconds(30);

    // After an isolated loss, a QP does not wait out its next ACK timeout.
    bool early_retry = true;

    std::uint32_t max_neighbours = 4096;

    CongestionSettings congestion;

    // Chooses QP numbers and keys.
    std::uint64_t seed = 0;
    Randomness::Source key_source = nullptr;  // in place of the seed

    std::uint32_t window_at(std::uint32_t path_mtu) const {
        const auto packets = std::uint64_t{window_bytes} >> std::countr_zero(path_mtu);
        return std::clamp(static_cast<std::uint32_t>(packets), 1U, window_packets);
    }

    bool is_selective() const { return recovery == abi::Recovery::selective; }
    std::uint32_t span_at(std::uint32_t path_mtu) const {
        return std::max(span_bytes >> std::countr_zero(path_mtu), 1U);
    }

    bool has_address_at(std::size_t index) const {
        return index < addresses.size() && !same(addresses[index].gid, {});
    }

    std::optional<std::uint8_t> index_of(const Gid& address) const {
        const auto found = std::find_if(addresses.begin(), addresses.end(),
                                        [&](const auto& own) { return same(own.gid, address); });
        if (found == addresses.end() || same(address, {})) return std::nullopt;
        return static_cast<std::uint8_t>(found - addresses.begin());
    }

    // Our address on the subnet of `peer`, or null.
    const Gid* address_beside(const Gid& peer) const {
        for (const LinkAddress& own : addresses) {
            if (can_talk(own.gid, peer) && on_subnet(own, peer)) return &own.gid;
        }
        return nullptr;
    }

    // That, or else our first address that can talk to `peer`, or null.
    const Gid* address_towards(const Gid& peer) const {
        if (const Gid* beside = address_beside(peer)) return beside;
        for (const LinkAddress& own : addresses) {
            if (can_talk(own.gid, peer)) return &own.gid;
        }
        return nullptr;
    }

    // With no gateway, every destination is tried as a neighbour.
    Gid next_hop(const Gid& destination) const {
        for (const Gid& gateway : gateways) {
            if (can_talk(gateway, destination) && !is_link_local(destination) &&
                address_beside(destination) == nullptr) {
                return gateway;
            }
        }
        return destination;
    }

private:
    static bool can_talk(const Gid& own, const Gid& peer) {
        return is_ipv4(own) == is_ipv4(peer) && !same(own, {});
    }
};

}  // namespace uroce
