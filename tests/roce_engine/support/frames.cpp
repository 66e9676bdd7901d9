#include "tests/roce_engine/support/frames.hpp"

#include <zlib.h>

#include <sstream>

namespace uroce::test {

Bytes pattern(std::size_t length, std::size_t offset) {
    Bytes bytes(length);
    for (std::size_t i = 0; i != length; ++i)
        bytes[i] = static_cast<std::byte>((offset + i) % 251 + 1);
    return bytes;
}

Bytes slice(const Bytes& bytes, std::size_t offset, std::size_t length) {
    return {bytes.data() + offset, bytes.data() + offset + length};
}

std::uint32_t reference_icrc(std::span<const std::byte> packet) {
    std::vector<Bytef> masked(8, 0xff);
    for (const std::byte byte : packet) masked.push_back(static_cast<Bytef>(byte));
    Bytef* ip = &masked[8];
    const bool ipv6 = ip[0] >> 4 == 6;
    if (ipv6) {
        ip[0] |= 0x0f;
        ip[1] = ip[2] = ip[3] = ip[7] = 0xff;
    } else {
        ip[1] = ip[8] = ip[10] = ip[11] = 0xff;
    }
    Bytef* udp = ip + (ipv6 ? 40 : 20);
    udp[6] = udp[7] = udp[12] = 0xff;
    return static_cast<std::uint32_t>(crc32_z(0, masked.data(), masked.size()));
}

Bytes resealed(Bytes frame) {
    std::byte* ip = &frame[ip_at];
    const auto length = static_cast<std::uint16_t>(frame.size() - ip_at);
    const bool ipv6 = (ip[0] >> 4) == std::byte{6};
    const std::uint32_t header = ipv6 ? wire::ipv6_bytes : wire::ipv4_bytes;
    const auto udp_length = static_cast<std::uint16_t>(length - header);
    wire::store_be(ip + header + 4, udp_length);
    if (ipv6) {
        wire::store_be(ip + 4, udp_length);
    } else {
        wire::store_be(ip + 2, length);
        wire::store<std::uint16_t>(ip + 10, 0);
        wire::store(ip + 10, wire::finish_checksum(wire::sum_words(ip, header)));
    }
    std::byte* icrc = ip + length - wire::icrc_bytes;
    wire::store(icrc, reference_icrc({ip, icrc}));
    return frame;
}

std::optional<wire::Packet> packet_in(const Bytes& frame) {
    const auto ethernet = wire::EthernetFrame::parse(frame);
    wire::Packet packet;
    if (!ethernet || packet.parse(*ethernet) != wire::ParseResult::ok) return std::nullopt;
    return packet;
}

std::string describe(const wire::Packet& packet) {
    static constexpr std::array<const char*, 32> names{"send_first",
                                                       "send_middle",
                                                       "send_last",
                                                       "send_last_immediate",
                                                       "send_only",
                                                       "send_only_immediate",
                                                       "write_first",
                                                       "write_middle",
                                                       "write_last",
                                                       "write_last_immediate",
                                                       "write_only",
                                                       "write_only_immediate",
                                                       "read",
                                                       "response_first",
                                                       "response_middle",
                                                       "response_last",
                                                       "response_only",
                                                       "ack",
                                                       "atomic_ack",
                                                       "compare_swap",
                                                       "fetch_add",
                                                       "0x15",
                                                       "send_last_invalidate",
                                                       "send_only_invalidate",
                                                       "0x18",
                                                       "0x19",
                                                       "0x1a",
                                                       "0x1b",
                                                       "0x1c",
                                                       "atomic_write",
                                                       "0x1e",
                                                       "0x1f"};
    if (packet.opcode() == wire::cnp_opcode) return "cnp " + std::to_string(packet.psn().value());
    std::ostringstream text;
    const wire::Operation operation = packet.traits().operation;
    if (operation == wire::Operation::acknowledge && packet.syndrome() >= 0x20) {
        text << "nak 0x" << std::hex << unsigned{packet.syndrome()} << std::dec;
    } else {
        text << names[packet.opcode() & 0x1f];
    }
    text << ' ' << packet.psn().value();
    if (operation == wire::Operation::read) text << " of " << packet.reth().length;
    return text.str();
}

}  // namespace uroce::test
