#include "roce_engine/wire/packet.hpp"

#include "common/icrc/icrc.hpp"

namespace uroce::wire {

ParseResult Packet::parse(const EthernetFrame& frame) {
    ipv6_ = frame.type == ether_type_ipv6;
    const std::uint32_t ip_bytes = ipv6_ ? ipv6_bytes : ipv4_bytes;
    if ((!ipv6_ && frame.type != ether_type_ipv4) || frame.payload.size() < ip_bytes + udp_bytes) {
        return ParseResult::not_roce;
    }
    ip_ = frame.payload.data();
    const std::byte* udp = ip_ + ip_bytes;
    // RoCE allows neither IP options nor fragments.
    const bool plain_ip = ipv6_ ? load<std::uint8_t>(ip_) >> 4 == 6 : is_plain_ipv4(ip_);
    if (!plain_ip || load<std::uint8_t>(ip_ + (ipv6_ ? 6 : 9)) != ip_protocol_udp ||
        load_be<std::uint16_t>(udp + 2) != roce_udp_port) {
        return ParseResult::not_roce;
    }

    // The IP length finds the ICRC, since a short frame ends in Ethernet padding.
    const std::uint32_t total = ip_packet_bytes(ip_, ipv6_);
    const std::uint32_t framing = ip_bytes + udp_bytes + bth_bytes + icrc_bytes;
    if (total < framing || total > frame.payload.size() || total % 4 != 0 ||
        load_be<std::uint16_t>(udp + 4) != total - ip_bytes ||
        (!ipv6_ && finish_checksum(sum_words(ip_, ipv4_bytes)) != 0)) {
        return ParseResult::malformed;
    }

    bth_ = udp + udp_bytes;
    icrc_ = ip_ + total - icrc_bytes;
    opcode_ = load<std::uint8_t>(bth_);
    const auto flags = load<std::uint8_t>(bth_ + 1);
    const std::uint32_t transport_version = flags & 0x0f;
    const std::uint32_t not_payload = framing + traits().extension_bytes + ((flags >> 4) & 3);
    if (transport_version != 0 || total < not_payload || total - not_payload > max_path_mtu) {
        return ParseResult::malformed;
    }
    payload_ = {extensions() + traits().extension_bytes, total - not_payload};
    return ParseResult::ok;
}

Packet Packet::copied_to(const std::byte* copy) const {
    Packet view = *this;
    view.ip_ = copy;
    view.bth_ = copy + (bth_ - ip_);
    view.icrc_ = copy + (icrc_ - ip_);
    view.payload_ = {copy + (payload_.data() - ip_), payload_.size()};
    return view;
}

bool Packet::icrc_holds() const {
    return icrc_kernel().compute({ip_, icrc_}, ipv6_) == load<std::uint32_t>(icrc_);
}

}  // namespace uroce::wire
