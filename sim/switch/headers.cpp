#include "sim/switch/headers.hpp"

namespace uroce::sim {
namespace {

using namespace wire;

constexpr std::uint8_t ip_protocol_tcp = 6;
constexpr std::size_t ipv4_checksum_offset = 10;

bool has_ipv4(const EthernetFrame& frame) {
    return frame.type == ether_type_ipv4 && frame.payload.size() >= ipv4_bytes;
}

bool has_ipv6(const EthernetFrame& frame) {
    return frame.type == ether_type_ipv6 && frame.payload.size() >= ipv6_bytes;
}

std::uint64_t mixed(std::uint64_t hash, std::span<const std::byte> bytes) {
    for (const std::byte byte : bytes) {
        hash = (hash ^ static_cast<std::uint8_t>(byte)) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 32;
    }
    return hash;
}

}  // namespace

std::optional<std::uint8_t> traffic_class_of(const EthernetFrame& frame) {
    if (has_ipv4(frame)) return load<std::uint8_t>(&frame.payload[1]);
    if (!has_ipv6(frame)) return std::nullopt;
    return static_cast<std::uint8_t>(load_be<std::uint16_t>(frame.payload.data()) >> 4);
}

void set_traffic_class(std::span<std::byte> frame, std::uint8_t traffic_class) {
    const std::optional<EthernetFrame> ethernet = EthernetFrame::parse(frame);
    if (!ethernet) return;
    std::byte* ip = &frame[frame.size() - ethernet->payload.size()];
    if (has_ipv6(*ethernet)) {
        const unsigned others = load_be<std::uint16_t>(ip) & 0xf00f;
        return store_be(ip, static_cast<std::uint16_t>(others | traffic_class << 4));
    }
    // By the difference, so that a checksum that was wrong stays wrong.
    const auto complement = [](const std::byte* at) { return load<std::uint16_t>(at) ^ 0xffffU; };
    const std::uint64_t rest = complement(ip + ipv4_checksum_offset) + complement(ip);
    store(ip + 1, traffic_class);
    store(ip + ipv4_checksum_offset, finish_checksum(rest + load<std::uint16_t>(ip)));
}

unsigned priority_of(const EthernetFrame& frame, const PortSettings& port) {
    const std::optional<std::uint8_t> traffic_class = traffic_class_of(frame);
    if (traffic_class && port.trust == Trust::dscp) {
        return port.priority_of_dscp[*traffic_class >> 2];
    }
    const bool tagged = frame.payload.data() != frame.start + ethernet_bytes;
    return tagged ? load<std::uint8_t>(frame.start + ethernet_bytes) >> 5 : 0;
}

std::uint64_t flow_hash(const EthernetFrame& frame, std::uint64_t seed) {
    const bool ipv6 = has_ipv6(frame);
    if (!ipv6 && !has_ipv4(frame)) return mixed(seed, {frame.start, 2 * sizeof(MacAddress)});

    const std::span<const std::byte> ip = frame.payload;
    const std::uint64_t hash = mixed(seed, ipv6 ? ip.subspan(8, 32) : ip.subspan(12, 8));
    const auto protocol = load<std::uint8_t>(&ip[ipv6 ? 6 : 9]);
    const std::size_t ports = ipv6 ? ipv6_bytes : ipv4_bytes;
    const bool has_ports = (protocol == ip_protocol_udp || protocol == ip_protocol_tcp) &&
                           (ipv6 || is_plain_ipv4(ip.data())) && ip.size() >= ports + 4;
    return has_ports ? mixed(hash, ip.subspan(ports, 4)) : hash;
}

}  // namespace uroce::sim
