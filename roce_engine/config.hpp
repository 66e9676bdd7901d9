#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "roce_engine/support/time.hpp"
#include "roce_engine/wire/address.hpp"
#include "roce_engine/wire/layout.hpp"

namespace uroce {

struct EngineConfig {
    MacAddress mac{};
    std::vector<abi::LinkAddress> addresses;  // the GID table
    std::uint32_t max_path_mtu = wire::max_path_mtu;

    // The port brings back all that it is given, and nobody else is on it. On any other port the
    // engine itself turns round the frames that are addressed to it.
    bool loopback = false;

    // The packets that a QP may have unacknowledged.
    std::uint32_t window_packets = 256;

    // Unlike hardware, a peer that is a process can be off its core for several time slices.
    Time min_ack_timeout = std::chrono::milliseconds(30);

    std::uint32_t max_neighbours = 4096;

    // Chooses QP numbers and keys.
    std::uint64_t seed = 0;

    std::optional<std::uint8_t> index_of(const Gid& address) const {
        const auto found = std::find_if(addresses.begin(), addresses.end(),
                                        [&](const auto& own) { return same(own.gid, address); });
        if (found == addresses.end()) return std::nullopt;
        return static_cast<std::uint8_t>(found - addresses.begin());
    }

    // Our first address that can talk to `peer`, or null.
    const Gid* address_in_family_of(const Gid& peer) const {
        for (const abi::LinkAddress& own : addresses) {
            if (is_ipv4(own.gid) == is_ipv4(peer)) return &own.gid;
        }
        return nullptr;
    }
};

}  // namespace uroce
