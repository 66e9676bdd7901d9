#include "ports/kernel/batches/envelope.hpp"

#include "common/icrc/changes.hpp"

namespace uroce {

using namespace wire;

bool Envelope::is_around(const Frame& frame) {
    if (frame.length < ethernet_bytes + ipv4_bytes + udp_bytes) return false;
    const Envelope envelope(frame.data);
    const std::byte* ip = envelope.ip();
    const bool ipv6 = envelope.is_ipv6();
    return (ipv6 || (envelope.ether_type() == ether_type_ipv4 && is_plain_ipv4(ip))) &&
           frame.length >= envelope.bytes() + bth_bytes + icrc_bytes &&
           ip_packet_bytes(ip, ipv6) == frame.length - ethernet_bytes &&
           load<std::uint8_t>(ip + (ipv6 ? 6 : 9)) == ip_protocol_udp &&
           load_be<std::uint16_t>(envelope.udp() + 2) == roce_udp_port;
}

Envelope Envelope::write(Bytes& bytes, const Fields& fields) {
    bytes = {};
    store(bytes.data(), fields.destination_mac);
    store_be(&bytes[ethernet_bytes - 2],
             is_ipv4(fields.ip.destination) ? ether_type_ipv4 : ether_type_ipv6);
    const Envelope envelope(bytes.data());
    write_udp_ip_header(envelope.ip(), fields.ip);
    store_be(envelope.udp(), fields.source_port);
    store_be(envelope.udp() + 2, roce_udp_port);
    return envelope;
}

void Envelope::close(std::uint32_t payload_bytes) const {
    const auto udp_length = static_cast<std::uint16_t>(udp_bytes + payload_bytes);
    store_be(udp() + 4, udp_length);
    if (ipv6_) return store_be(ip() + 4, udp_length);
    store_be(ip() + 2, static_cast<std::uint16_t>(ipv4_bytes + udp_length));
    store<std::uint16_t>(ip() + 10, 0);
    store(ip() + 10, finish_checksum(sum_words(ip(), ipv4_bytes)));
}

void Envelope::begin_checksum() const {
    const std::size_t address_bytes = 2 * (ipv6_ ? sizeof(in6_addr) : sizeof(in_addr));
    const std::uint64_t pseudo_header = sum_words(udp() - address_bytes, address_bytes) +
                                        swap_bytes(std::uint16_t{ip_protocol_udp}) +
                                        load<std::uint16_t>(udp() + 4);
    store(udp() + 6, static_cast<std::uint16_t>(~finish_checksum(pseudo_header)));
}

// Only the lengths, the id and the checksums may differ.
bool Envelope::is_like(const Envelope& other) const {
    const auto is_same = [&](const std::byte* from, const std::byte* to) {
        return std::memcmp(from, other.frame_ + (from - frame_), to - from) == 0;
    };
    const std::byte* after_ports = udp() + 4;
    const std::byte* qp_number = payload() + 4;
    const bool same_flow = ipv6_ ? is_same(frame_, ip() + 4) && is_same(ip() + 6, after_ports)
                                 : is_same(frame_, ip() + 2) && is_same(ip() + 6, ip() + 10) &&
                                       is_same(ip() + 12, after_ports);
    return same_flow && is_same(qp_number, qp_number + 4);
}

void stamp_batch(std::span<const Frame> frames, std::uint16_t source_port) {
    for (std::size_t next = 0; next != frames.size();) {
        const Frame& first = frames[next];
        const Envelope model(first.data);
        const auto effect_of = [&](const std::byte* field) {
            const std::byte* icrc = first.data + first.length - icrc_bytes;
            return FieldEffect(static_cast<std::uint32_t>(icrc - field));
        };
        const FieldEffect of_id = effect_of(model.id_field());
        const std::uint32_t for_port =
            effect_of(model.udp())
                .icrc_change(
                    swap_bytes(static_cast<std::uint16_t>(model.source_port() ^ source_port)));

        for (; next != frames.size() && frames[next].length == first.length; ++next) {
            const Envelope envelope(frames[next].data);
            std::uint32_t change = for_port;
            store_be(envelope.udp(), source_port);
            if (!envelope.is_ipv6()) {
                change ^=
                    of_id.icrc_change(swap_bytes(static_cast<std::uint16_t>(envelope.id() ^ next)));
                envelope.set_id(static_cast<std::uint16_t>(next));
            }
            std::byte* icrc = frames[next].data + first.length - icrc_bytes;
            store(icrc, load<std::uint32_t>(icrc) ^ change);
        }
    }
}

}  // namespace uroce
