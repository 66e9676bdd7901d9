#include "roce_engine/wire/header_template.hpp"

#include <cassert>

namespace uroce::wire {
namespace {

constexpr std::uint32_t solicited_bit = 0x80, migration_bit = 0x40;
constexpr std::uint32_t becn_bit = 1U << 30;

std::uint32_t psn_word(bool ack_request, std::uint8_t marks, Psn psn) {
    return (ack_request ? ack_request_bit : 0) | std::uint32_t{marks} << marks_shift | psn.value();
}

void write_operands(std::byte* at, const OpcodeTraits& traits, const TransportHeaders& headers) {
    switch (traits.operation) {
        case Operation::write:
        case Operation::read:
        case Operation::atomic_write:
            if (!traits.first) return;
            store_be(at + 12, headers.reth.length);
            break;
        case Operation::compare_swap:
        case Operation::fetch_add:
            store_be(at + 12, headers.atomic_value);
            store_be(at + 20, headers.atomic_compare);
            break;
        case Operation::atomic_acknowledge:
            store_be(at + aeth_bytes, headers.atomic_value);
            return;
        default:
            return;
    }
    store_be(at, headers.reth.address);
    store_be(at + 8, static_cast<std::uint32_t>(headers.reth.key));
}

}  // namespace

std::uint16_t source_port(std::uint32_t flow_label, Qpn source, Qpn destination) {
    if (flow_label == 0) {
        std::uint64_t mixed =
            static_cast<std::uint64_t>(source) * static_cast<std::uint64_t>(destination);
        mixed ^= mixed >> 20;
        mixed ^= mixed >> 40;
        flow_label = mixed & flow_label_mask;
    }
    return static_cast<std::uint16_t>(0xc000 | ((flow_label & 0x3fff) ^ (flow_label >> 14)));
}

HeaderTemplate::HeaderTemplate(const Flow& flow)
    : source_qpn_(flow.source_qpn), ipv6_(!is_ipv4(flow.destination)) {
    const std::uint32_t flow_label = flow.flow_label & flow_label_mask;
    // Many programs leave the hop limit at 0, which the first router would drop.
    const std::uint8_t hop_limit = flow.hop_limit != 0 ? flow.hop_limit : default_hop_limit;
    write_ethernet(bytes_.data(), flow.destination_mac, flow.source_mac,
                   ipv6_ ? ether_type_ipv6 : ether_type_ipv4);
    ip_offset_ = static_cast<std::uint8_t>(
        insert_vlan_tag(bytes_.data(), ethernet_bytes, flow.vlan, flow.priority));
    std::byte* ip = bytes_.data() + ip_offset_;
    write_udp_ip_header(ip,
                        {flow.source, flow.destination, flow_label, flow.traffic_class, hop_limit});
    if (!ipv6_) ipv4_sum_ = finish_checksum(sum_words(ip, ipv4_bytes)) ^ 0xffffU;
    std::byte* udp = ip + (ipv6_ ? ipv6_bytes : ipv4_bytes);
    store_be(udp + 2, roce_udp_port);
    const std::uint32_t destination =
        static_cast<std::uint32_t>(flow.destination_qpn) & mask_24_bits;
    // A ConnectX leaves a CNP's source port and migration bit at 0.
    if (flow.carries_cnps) {
        store_be(udp + udp_bytes + 4, becn_bit | destination);
        return;
    }
    store_be(udp, source_port(flow_label, flow.source_qpn, flow.destination_qpn));
    store_be(udp + udp_bytes + 4, destination);
    bth_flags_ = migration_bit;
}

std::uint32_t HeaderTemplate::write(std::byte* frame, const TransportHeaders& headers,
                                    std::uint32_t payload_bytes) const {
    const OpcodeTraits& traits = opcode_traits[headers.opcode];
    const std::uint32_t pad = pad_for(payload_bytes);
    const auto udp_length = static_cast<std::uint16_t>(
        udp_bytes + bth_bytes + traits.extension_bytes + payload_bytes + pad + icrc_bytes);

    store(frame, bytes_);
    std::byte* ip = frame + ip_offset();
    if (ipv6_) {
        store_be(ip + 4, udp_length);
    } else {
        const std::uint16_t length =
            swap_bytes(static_cast<std::uint16_t>(ipv4_bytes + udp_length));
        store(ip + 2, length);
        store(ip + 10, finish_checksum(ipv4_sum_ + length));
    }
    std::byte* udp = ip + (ipv6_ ? ipv6_bytes : ipv4_bytes);
    store_be(udp + 4, udp_length);

    std::byte* bth = udp + udp_bytes;
    const std::uint32_t flags = (headers.solicited ? solicited_bit : 0) | bth_flags_ | pad << 4;
    store_be(bth, std::uint32_t{headers.opcode} << 24 | flags << 16 | default_pkey);
    store_be(bth + 8, psn_word(headers.ack_request, headers.marks, headers.psn));

    std::byte* extensions = bth + bth_bytes;
    std::byte* payload = extensions + traits.extension_bytes;
    if (traits.service_bytes == deth_bytes) {
        store_be(extensions, headers.qkey_or_srq);
        store_be(extensions + 4, static_cast<std::uint32_t>(source_qpn_));
    } else if (traits.service_bytes == xrceth_bytes) {
        store_be(extensions, headers.qkey_or_srq & mask_24_bits);
    }
    if (traits.aeth) {
        store_be(extensions, std::uint32_t{headers.syndrome} << 24 | (headers.msn & mask_24_bits));
    }
    write_operands(extensions + traits.service_bytes, traits, headers);
    if (traits.immediate) store(payload - immediate_bytes, headers.immediate);
    if (traits.invalidate) store_be(payload - immediate_bytes, headers.immediate);
    return static_cast<std::uint32_t>(payload - frame);
}

// With few and wide stores, so that the processor waits for many frames' cache lines at once.
void HeaderTemplate::repeat(std::span<const Frame> frames, const Headers& model,
                            std::uint32_t bytes, const TransportHeaders& first,
                            bool ack_request) const {
    constexpr std::uint32_t front = 48, back = 16;
    assert(bytes >= front && bytes <= front + 3 * back);
    const std::uint32_t psn_at = ip_offset_ + (ipv6_ ? ipv6_bytes : ipv4_bytes) + udp_bytes + 8;
    const std::uint8_t marks = first.marks;
    Psn psn = first.psn;
    for (const Frame& frame : frames) {
        std::byte* to = frame.data;
        std::memcpy(to, model.data(), front);
        std::memcpy(to + bytes - back, &model[bytes - back], back);
        if (bytes > front + back)
            std::memcpy(to + bytes - 3 * back, &model[bytes - 3 * back], 2 * back);
        const bool asks = ack_request && &frame == &frames.back();
        store_be(to + psn_at, psn_word(asks, marks, psn));
        psn += 1;
    }
}

}  // namespace uroce::wire
