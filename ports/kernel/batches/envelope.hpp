// A view of the Ethernet, IP and UDP headers around a RoCE packet, or around a batch of them.
//
// A batch is several packets of one flow behind one envelope, all of one size but the last. The
// kernel or the NIC cuts it up, and counts the IPv4 id up from the envelope's. A virtual interface
// passes it on whole.
#pragma once

#include <span>

#include "common/net/frame.hpp"
#include "common/net/ip_header.hpp"

namespace uroce {

// Linux's limits. The second is the longest UDP payload.
inline constexpr std::uint32_t max_batch_packets = 64, max_batch_bytes = 65507;

class Envelope {
public:
    static constexpr std::uint32_t max_bytes =
        wire::ethernet_bytes + wire::ipv6_bytes + wire::udp_bytes;
    using Bytes = std::array<std::byte, max_bytes>;

    struct Fields {
        MacAddress destination_mac;
        wire::IpFields ip;
        std::uint16_t source_port;
    };

    explicit Envelope(std::byte* frame)
        : frame_(frame), ipv6_(ether_type() == wire::ether_type_ipv6) {}

    // Whether the frame is untagged RoCE, whose IP header is plain and gives its true length.
    static bool is_around(const Frame& frame);
    // With an id of 0, and no lengths or checksums yet.
    static Envelope write(Bytes& bytes, const Fields& fields);
    Envelope copy_to(std::byte* frame) const {
        // Constant sizes, so that no call is made.
        constexpr std::size_t ipv4_envelope_bytes = max_bytes - wire::ipv6_bytes + wire::ipv4_bytes;
        ipv6_ ? std::memcpy(frame, frame_, max_bytes)
              : std::memcpy(frame, frame_, ipv4_envelope_bytes);
        Envelope copy = *this;
        copy.frame_ = frame;
        return copy;
    }

    std::uint16_t ether_type() const { return wire::load_be<std::uint16_t>(ip() - 2); }
    bool is_ipv6() const { return ipv6_; }
    std::uint32_t udp_offset() const {
        return wire::ethernet_bytes + (ipv6_ ? wire::ipv6_bytes : wire::ipv4_bytes);
    }
    std::uint32_t bytes() const { return udp_offset() + wire::udp_bytes; }
    std::byte* ip() const { return frame_ + wire::ethernet_bytes; }
    std::byte* udp() const { return frame_ + udp_offset(); }
    std::byte* payload() const { return frame_ + bytes(); }

    MacAddress destination_mac() const { return wire::load<MacAddress>(frame_); }
    Gid source() const { return ipv6_ ? wire::load<Gid>(ip() + 8) : ipv4_gid(ip() + 12); }
    Gid destination() const { return ipv6_ ? wire::load<Gid>(ip() + 24) : ipv4_gid(ip() + 16); }
    std::uint16_t source_port() const { return wire::load_be<std::uint16_t>(udp()); }
    std::uint8_t traffic_class() const {
        return static_cast<std::uint8_t>(wire::load_be<std::uint16_t>(ip()) >> (ipv6_ ? 4 : 0));
    }
    std::uint8_t hop_limit() const { return wire::load<std::uint8_t>(ip() + (ipv6_ ? 7 : 8)); }

    // IPv4 only.
    std::byte* id_field() const { return ip() + 4; }
    std::uint16_t id() const { return wire::load_be<std::uint16_t>(id_field()); }
    std::uint16_t ip_checksum() const { return wire::load<std::uint16_t>(ip() + 10); }
    // Keeps the header's checksum right, given the id and checksum that the header has now.
    void change_id(std::uint16_t id, std::uint16_t old_id, std::uint16_t old_checksum) const {
        wire::store_be(id_field(), id);
        const std::uint64_t sum = std::uint64_t{old_checksum ^ 0xffffU} +
                                  wire::swap_bytes(static_cast<std::uint16_t>(~old_id)) +
                                  wire::swap_bytes(id);
        wire::store(ip() + 10, wire::finish_checksum(sum));
    }
    void set_id(std::uint16_t id) const { change_id(id, this->id(), ip_checksum()); }

    // Writes both lengths, and an IPv4 header's checksum.
    void close(std::uint32_t payload_bytes) const;
    // The UDP checksum of none of the payload, for whoever cuts a batch to finish.
    void begin_checksum() const;
    bool has_checksum() const { return wire::load<std::uint16_t>(udp() + 6) != 0; }
    void clear_checksum() const { wire::store<std::uint16_t>(udp() + 6, 0); }

    // Whether one envelope could serve both packets, and they are for one QP.
    bool is_like(const Envelope& other) const;

private:
    std::byte* frame_;
    bool ipv6_;
};

// Gives the packets of a batch the IPv4 ids that they will have on the wire, and this UDP source
// port. The ICRC covers both, so it is mended too.
void stamp_batch(std::span<const Frame> frames, std::uint16_t source_port);

}  // namespace uroce
