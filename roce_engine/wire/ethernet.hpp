#pragma once

#include <optional>
#include <span>

#include "common/net/ip_header.hpp"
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

    // 0 for a frame with no tag, or with a tag that holds only a priority.
    std::uint16_t vlan() const {
        if (payload.data() == start + ethernet_bytes) return 0;
        return load_be<std::uint16_t>(start + ethernet_bytes) & vlan_id_bits;
    }

    // 0 for a frame with no tag.
    std::uint8_t vlan_priority() const {
        if (payload.data() == start + ethernet_bytes) return 0;
        return load<std::uint8_t>(start + ethernet_bytes) >> 5;
    }

    // Pause frames are never tagged.
    bool is_on(std::uint16_t own_vlan) const {
        return vlan() == own_vlan || type == ether_type_mac_control;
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

// Returns the frame's new length. VLAN 0 is none.
inline std::uint32_t insert_vlan_tag(std::byte* frame, std::uint32_t length, std::uint16_t vlan,
                                     std::uint8_t priority = 0) {
    if (vlan == 0) return length;
    constexpr std::uint32_t mac_bytes = 2 * sizeof(MacAddress);
    std::byte* tag = frame + mac_bytes;
    std::memmove(tag + vlan_bytes, tag, length - mac_bytes);
    store_be(tag, ether_type_vlan);
    store_be(tag + 2, static_cast<std::uint16_t>((priority & 7) << 13 | vlan));
    return length + vlan_bytes;
}

}  // namespace uroce::wire
