#pragma once

#include <optional>
#include <span>

#include "roce_engine/wire/address.hpp"
#include "roce_engine/wire/layout.hpp"

namespace uroce::wire {

// A received frame, with any VLAN tag stepped over.
struct EthernetFrame {
    const std::byte* start;
    std::uint16_t type;
    std::span<const std::byte> payload;  // may end in padding

    static std::optional<EthernetFrame> parse(std::span<const std::byte> frame) {
        if (frame.size() < ethernet_bytes + vlan_bytes) return std::nullopt;
        const bool tagged = load_be<std::uint16_t>(&frame[ethernet_bytes - 2]) == ether_type_vlan;
        const std::size_t header = ethernet_bytes + (tagged ? vlan_bytes : 0);
        return EthernetFrame{frame.data(), load_be<std::uint16_t>(&frame[header - 2]),
                             frame.subspan(header)};
    }

    bool is_for(const MacAddress& mac) const {
        return std::memcmp(start, &mac, sizeof mac) == 0 ||
               (start[0] & std::byte{1}) != std::byte{};
    }
};

// Returns where the payload goes.
inline std::byte* write_ethernet(std::byte* frame, const MacAddress& destination,
                                 const MacAddress& source, std::uint16_t type) {
    store(frame, destination);
    store(frame + 6, source);
    store_be(frame + 12, type);
    return frame + ethernet_bytes;
}

}  // namespace uroce::wire
