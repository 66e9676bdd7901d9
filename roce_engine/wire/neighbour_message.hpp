// ARP and IPv6 neighbour discovery, which ask and answer the same question.
#pragma once

#include <optional>

#include "roce_engine/wire/ethernet.hpp"

namespace uroce::wire {

struct NeighbourMessage {
    bool is_request;
    MacAddress sender_mac;
    Gid sender;
    Gid target;  // the address asked about, or the one that a reply goes to
};

inline constexpr std::uint32_t max_neighbour_frame_bytes = 86;

std::optional<NeighbourMessage> parse_neighbour_message(const EthernetFrame& frame);

// Returns the frame's length. A request goes to everyone, whatever `target_mac` is. A message
// whose sender is its target announces that address.
std::uint32_t write_neighbour_message(std::byte* frame, const NeighbourMessage& message,
                                      const MacAddress& target_mac);

}  // namespace uroce::wire
