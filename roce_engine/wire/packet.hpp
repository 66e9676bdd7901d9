// A view of a received RoCEv2 packet. It is checked once, after which no accessor can fail.
#pragma once

#include <span>

#include "roce_engine/wire/ethernet.hpp"
#include "roce_engine/wire/opcode.hpp"
#include "roce_engine/wire/psn.hpp"

namespace uroce::wire {

struct Reth {
    std::uint64_t address;
    Key key;
    std::uint32_t length;
};

struct AtomicEth {
    std::uint64_t address;
    Key key;
    std::uint64_t swap_or_add;
    std::uint64_t compare;
};

enum class ParseResult : std::uint8_t { ok, not_roce, malformed };

class Packet {
public:
    // The accessors mean something only after `ok`. The ICRC is a separate, costlier question.
    ParseResult parse(const EthernetFrame& frame);
    bool icrc_holds() const;

    // From the IP header up to the ICRC.
    std::span<const std::byte> bytes() const { return {ip_, icrc_}; }
    // The same view of a copy of those bytes.
    Packet copied_to(const std::byte* copy) const;

    bool is_ipv6() const { return ipv6_; }
    std::span<const std::byte> ip_header() const { return {ip_, ipv6_ ? ipv6_bytes : ipv4_bytes}; }
    Gid source() const { return ipv6_ ? load<Gid>(ip_ + 8) : ipv4_gid(ip_ + 12); }
    Gid destination() const { return ipv6_ ? load<Gid>(ip_ + 24) : ipv4_gid(ip_ + 16); }
    std::uint8_t traffic_class() const {
        return static_cast<std::uint8_t>(load_be<std::uint16_t>(ip_) >> (ipv6_ ? 4 : 0));
    }
    bool ecn_capable() const { return (traffic_class() & ecn::mask) != ecn::not_capable; }
    bool congestion_experienced() const {
        return (traffic_class() & ecn::mask) == ecn::congestion_experienced;
    }
    std::uint32_t flow_label() const { return ipv6_ ? load_be<std::uint32_t>(ip_) & 0xfffff : 0; }

    std::uint8_t opcode() const { return opcode_; }
    Service service() const { return static_cast<Service>(opcode_ & 0xe0); }
    const OpcodeTraits& traits() const { return opcode_traits[opcode_]; }
    bool solicited() const { return (load<std::uint8_t>(bth_ + 1) & 0x80) != 0; }
    std::uint16_t pkey() const { return load_be<std::uint16_t>(bth_ + 2); }
    Qpn destination_qpn() const { return Qpn{load_24(bth_ + 4)}; }
    bool ack_requested() const { return (load<std::uint8_t>(bth_ + 8) & 0x80) != 0; }
    // Reserved bits, unless the two ends have agreed on selective repeat.
    std::uint8_t marks() const { return load<std::uint8_t>(bth_ + 8) & 0x7f; }
    Psn psn() const { return Psn(load_24(bth_ + 8)); }

    // Each of these is there only if the opcode says so.
    std::uint32_t qkey() const { return load_be<std::uint32_t>(extensions()); }
    Qpn source_qpn() const { return Qpn{load_24(extensions() + 4)}; }
    std::uint32_t srq_number() const { return load_24(extensions()); }
    std::uint8_t syndrome() const { return load<std::uint8_t>(extensions()); }
    std::uint32_t msn() const { return load_24(extensions()); }
    std::uint64_t atomic_original() const {
        return load_be<std::uint64_t>(extensions() + aeth_bytes);
    }
    Reth reth() const {
        const std::byte* at = extensions() + traits().service_bytes;
        return {load_be<std::uint64_t>(at), Key{load_be<std::uint32_t>(at + 8)},
                load_be<std::uint32_t>(at + 12)};
    }
    AtomicEth atomic_eth() const {
        const std::byte* at = extensions() + traits().service_bytes;
        return {load_be<std::uint64_t>(at), Key{load_be<std::uint32_t>(at + 8)},
                load_be<std::uint64_t>(at + 12), load_be<std::uint64_t>(at + 20)};
    }
    // In network order, as verbs keep it.
    std::uint32_t immediate() const {
        return load<std::uint32_t>(payload_.data() - immediate_bytes);
    }
    Key key_to_invalidate() const { return Key{swap_bytes(immediate())}; }

    std::span<const std::byte> payload() const { return payload_; }
    std::uint32_t payload_bytes() const { return static_cast<std::uint32_t>(payload_.size()); }

private:
    static std::uint32_t load_24(const std::byte* word) {
        return load_be<std::uint32_t>(word) & mask_24_bits;
    }
    const std::byte* extensions() const { return bth_ + bth_bytes; }

    const std::byte* ip_ = nullptr;
    const std::byte* bth_ = nullptr;
    const std::byte* icrc_ = nullptr;
    std::span<const std::byte> payload_;
    std::uint8_t opcode_ = 0;
    bool ipv6_ = false;
};

}  // namespace uroce::wire
