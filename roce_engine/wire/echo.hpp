// ICMP and ICMPv6 echo.
#pragma once

#include "roce_engine/wire/ethernet.hpp"

namespace uroce::wire {

struct EchoRequest {
    // Nothing for fragments, IP options and wrong checksums.
    static std::optional<EchoRequest> parse(const EthernetFrame& frame);

    // The reply is as long as the request, and goes back by the hop that it came from.
    std::uint32_t write_reply(std::byte* frame, const MacAddress& own_mac) const;

    MacAddress previous_hop;
    Gid source;
    Gid destination;
    bool ipv6;
    std::span<const std::byte> packet;  // from the IP header on
};

}  // namespace uroce::wire
