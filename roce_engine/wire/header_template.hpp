// Writes the headers of the packets that we send.
#pragma once

#include <array>

#include "common/net/frame.hpp"
#include "roce_engine/wire/packet.hpp"

namespace uroce::wire {

// What all the packets from one QP to another have in common.
struct Flow {
    MacAddress source_mac;
    MacAddress destination_mac;
    Gid source;
    Gid destination;
    Qpn source_qpn;
    Qpn destination_qpn;
    std::uint32_t flow_label;
    std::uint8_t traffic_class;
    std::uint8_t hop_limit;
    std::uint16_t vlan;  // 0 for no tag
    std::uint8_t priority;
    bool carries_cnps;
};

// What differs from packet to packet. The opcode chooses the extension headers.
struct TransportHeaders {
    std::uint8_t opcode;
    bool solicited;
    bool ack_request;
    std::uint8_t syndrome;
    Psn psn;
    std::uint32_t msn;
    std::uint32_t qkey_or_srq;
    std::uint32_t immediate;  // as verbs keep it: network order, but a key in host order
    Reth reth;                // an atomic request takes its address and key
    std::uint64_t atomic_value;
    std::uint64_t atomic_compare;
    std::uint8_t marks;
};

// The UDP source port, which lets switches spread connections over equal paths.
std::uint16_t source_port(std::uint32_t flow_label, Qpn source, Qpn destination);

class HeaderTemplate {
public:
    // Room for the headers of any packet.
    using Headers = std::array<std::byte, 128>;

    HeaderTemplate() = default;
    explicit HeaderTemplate(const Flow& flow);

    bool is_ipv6() const { return ipv6_; }
    std::uint8_t ip_offset() const { return ip_offset_; }

    std::uint32_t payload_offset(std::uint8_t opcode) const {
        return ip_offset_ + (ipv6_ ? ipv6_bytes : ipv4_bytes) + udp_bytes + bth_bytes +
               opcode_traits[opcode].extension_bytes;
    }

    // Returns the offset of the payload. `frame` must have room for Headers.
    std::uint32_t write(std::byte* frame, const TransportHeaders& headers,
                        std::uint32_t payload_bytes) const;

    // Gives the frames the `bytes` of headers that write() left in `model`, with PSNs from that of
    // `first` on. Only the last can ask for an ACK.
    void repeat(std::span<const Frame> frames, const Headers& model, std::uint32_t bytes,
                const TransportHeaders& first, bool ack_request) const;

private:
    std::array<std::byte, 80> bytes_{};  // Ethernet to BTH
    std::uint32_t ipv4_sum_ = 0;         // of the header without its length
    Qpn source_qpn_{};
    bool ipv6_ = false;
    std::uint8_t ip_offset_ = ethernet_bytes;
    std::uint8_t bth_flags_ = 0;
};

}  // namespace uroce::wire
