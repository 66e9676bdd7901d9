// Reads and repairs frames for tests. The CRC here is zlib's, and shares no code with the engine's.
#pragma once

#include <string>

#include "sim/network.hpp"

namespace uroce::test {

using sim::Bytes;

// Where things are in an untagged IPv4 frame.
inline constexpr std::size_t ip_at = 14, udp_at = 34, bth_at = 42, extensions_at = 54;

// `length` bytes, from `offset` on, of one endless sequence.
Bytes pattern(std::size_t length, std::size_t offset = 0);
Bytes slice(const Bytes& bytes, std::size_t offset, std::size_t length);

// `packet` runs from the IP header to just before the ICRC.
std::uint32_t reference_icrc(std::span<const std::byte> packet);

// Gives an untagged frame that has been edited the right lengths, IPv4 checksum and ICRC.
Bytes resealed(Bytes frame);

// Empty unless the frame is well-formed RoCE. The packet points into `frame`.
std::optional<wire::Packet> packet_in(const Bytes& frame);

// The opcode and PSN, as in "send_only 5", "read 5 of 4096", "ack 5" or "nak 0x60 5".
std::string describe(const wire::Packet& packet);

}  // namespace uroce::test
