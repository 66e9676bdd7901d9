#include "roce_engine/management/messages.hpp"

#include <bit>
#include <cstring>

#include "common/net/address.hpp"

namespace uroce::cm {
namespace {

// Base version 1, the communication management class, its version 2, and the method Send.
constexpr std::uint32_t cm_send = 0x01070203;
constexpr std::size_t transaction_offset = 8;
constexpr std::size_t attribute_offset = 16;
constexpr std::size_t header_bytes = 24;

// A layout names each field once, by its byte, its first bit there and its width. It is run with
// a Reader or a Writer, so the two cannot disagree.
class Reader {
public:
    explicit Reader(const Mad& mad) : data_(mad.data() + header_bytes) {}

    template <typename T>
    void operator()(T& value, std::size_t byte, unsigned bit = 0, unsigned width = 8 * sizeof(T)) {
        value = static_cast<T>(wire::load_be<std::uint64_t>(data_ + byte) << bit >> (64 - width));
    }

    template <std::size_t size>
    void operator()(Bytes<size>& value, std::size_t byte) {
        std::memcpy(value.data(), data_ + byte, size);
    }

private:
    const std::byte* data_;
};

class Writer {
public:
    explicit Writer(Mad& mad) : data_(mad.data() + header_bytes) {}

    template <typename T>
    void operator()(T& value, std::size_t byte, unsigned bit = 0, unsigned width = 8 * sizeof(T)) {
        const std::uint64_t field = static_cast<std::uint64_t>(value) << (64 - width) >> bit;
        wire::store_be(data_ + byte, wire::load_be<std::uint64_t>(data_ + byte) | field);
    }

    template <std::size_t size>
    void operator()(Bytes<size>& value, std::size_t byte) {
        std::memcpy(data_ + byte, value.data(), size);
    }

private:
    std::byte* data_;
};

void layout(auto field, Req& m) {
    field(m.local_id, 0);
    field(m.service_id, 8);
    field(m.guid, 16);
    field(m.qpn, 32, 0, 24);
    field(m.responder_resources, 35);
    field(m.initiator_depth, 39);
    field(m.remote_response_timeout, 43, 0, 5);
    field(m.transport, 43, 5, 2);
    field(m.flow_control, 43, 7, 1);
    field(m.starting_psn, 44, 0, 24);
    field(m.local_response_timeout, 47, 0, 5);
    field(m.retry_count, 47, 5, 3);
    field(m.pkey, 48);
    field(m.path_mtu, 50, 0, 4);
    field(m.rnr_retry, 50, 5, 3);
    field(m.max_cm_retries, 51, 0, 4);
    field(m.srq, 51, 4, 1);
    field(m.extended_transport, 51, 5, 3);
    field(m.local_lid, 52);
    field(m.remote_lid, 54);
    field(m.local_gid, 56);
    field(m.remote_gid, 72);
    field(m.flow_label, 88, 0, 20);
    field(m.packet_rate, 91, 2, 6);
    field(m.traffic_class, 92);
    field(m.hop_limit, 93);
    field(m.service_level, 94, 0, 4);
    field(m.ack_timeout, 95, 0, 5);
    field(m.private_data, 140);
}

void both_ids(auto field, auto& m) {
    field(m.local_id, 0);
    field(m.remote_id, 4);
}

void layout(auto field, Mra& m) {
    both_ids(field, m);
    field(m.subject, 8, 0, 2);
    field(m.service_timeout, 9, 0, 5);
}

void layout(auto field, Rej& m) {
    both_ids(field, m);
    field(m.subject, 8, 0, 2);
    field(m.detail_bytes, 9, 0, 7);
    field(m.reason, 10);
    field(m.detail, 12);
    field(m.private_data, 84);
}

void layout(auto field, Rep& m) {
    both_ids(field, m);
    field(m.qpn, 12, 0, 24);
    field(m.xrc_qpn, 16, 0, 24);
    field(m.starting_psn, 20, 0, 24);
    field(m.responder_resources, 24);
    field(m.initiator_depth, 25);
    field(m.target_ack_delay, 26, 0, 5);
    field(m.flow_control, 26, 7, 1);
    field(m.rnr_retry, 27, 0, 3);
    field(m.srq, 27, 3, 1);
    field(m.guid, 28);
    field(m.private_data, 36);
}

void layout(auto field, Rtu& m) {
    both_ids(field, m);
    field(m.private_data, 8);
}

void layout(auto field, Dreq& m) {
    both_ids(field, m);
    field(m.remote_qpn, 8, 0, 24);
}

void layout(auto field, Drep& m) {
    both_ids(field, m);
}

void layout(auto field, SidrReq& m) {
    field(m.request_id, 0);
    field(m.pkey, 4);
    field(m.service_id, 8);
    field(m.private_data, 16);
}

void layout(auto field, SidrRep& m) {
    field(m.request_id, 0);
    field(m.status, 4);
    field(m.qpn, 8, 0, 24);
    field(m.service_id, 12);
    field(m.qkey, 20);
    field(m.private_data, 96);
}

template <std::size_t index = 0>
std::optional<Message> read_message(std::uint16_t attribute, const Mad& mad) {
    if constexpr (index == std::variant_size_v<Message>) {
        return std::nullopt;
    } else {
        std::variant_alternative_t<index, Message> message{};
        if (attribute != message.attribute) return read_message<index + 1>(attribute, mad);
        layout(Reader(mad), message);
        return message;
    }
}

constexpr std::size_t ip_source_offset = 4;
constexpr std::size_t ip_destination_offset = 20;

}  // namespace

std::uint8_t mtu_code(std::uint32_t bytes) {
    return static_cast<std::uint8_t>(std::countr_zero(bytes / 128));
}

std::optional<Envelope> parse(const Mad& mad) {
    if (wire::load_be<std::uint32_t>(mad.data()) != cm_send) return std::nullopt;
    const auto message = read_message(wire::load_be<std::uint16_t>(&mad[attribute_offset]), mad);
    if (!message) return std::nullopt;
    return Envelope{wire::load_be<std::uint64_t>(&mad[transaction_offset]), *message};
}

Mad encode(Envelope envelope) {
    Mad mad{};
    wire::store_be(mad.data(), cm_send);
    wire::store_be(&mad[transaction_offset], envelope.transaction);
    std::visit(
        [&](auto& message) {
            wire::store_be(&mad[attribute_offset], message.attribute);
            layout(Writer(mad), message);
        },
        envelope.message);
    return mad;
}

// Unlike a GID, this header pads an IPv4 address with nothing but zeros.

std::optional<IpHeader> parse_ip_header(const Bytes<IpHeader::bytes>& bytes) {
    const int major_version = bytes[0] >> 4;
    const int ip_version = bytes[1] >> 4;
    if (major_version != 0 || (ip_version != 4 && ip_version != 6)) return std::nullopt;
    const auto* data = reinterpret_cast<const std::byte*>(bytes.data());
    const auto address_at = [&](std::size_t offset) {
        return ip_version == 4 ? ipv4_gid(data + offset + ipv4_offset_in_gid)
                               : wire::load<Gid>(data + offset);
    };
    return IpHeader{{address_at(ip_source_offset), wire::load_be<std::uint16_t>(data + 2)},
                    address_at(ip_destination_offset)};
}

Bytes<IpHeader::bytes> encode(const IpHeader& header) {
    Bytes<IpHeader::bytes> bytes{};
    const bool ipv4 = is_ipv4(header.destination);
    const std::size_t skip = ipv4 ? ipv4_offset_in_gid : 0;
    bytes[1] = ipv4 ? 0x40 : 0x60;
    wire::store_be(reinterpret_cast<std::byte*>(&bytes[2]), header.source.port);
    std::memcpy(&bytes[ip_source_offset + skip], &header.source.ip[skip], sizeof(Gid) - skip);
    std::memcpy(&bytes[ip_destination_offset + skip], &header.destination[skip],
                sizeof(Gid) - skip);
    return bytes;
}

}  // namespace uroce::cm
