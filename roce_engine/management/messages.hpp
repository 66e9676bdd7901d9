// The connection manager's messages, and their place in a management datagram (MAD).
//
// In every message `local` is its sender and `remote` its receiver.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <variant>

#include "host_abi/cm.hpp"
#include "roce_engine/management/datagram.hpp"

namespace uroce::cm {

using Mad = decltype(ManagementDatagram::mad);

template <std::size_t size>
using Bytes = std::array<std::uint8_t, size>;

inline constexpr std::uint16_t default_pkey = 0xffff;
inline constexpr std::uint16_t permissive_lid = 0xffff;

// Which message an MRA or a REJ answers.
enum class Subject : std::uint8_t { req, rep, other };

enum class RejectReason : std::uint16_t {
    timeout = 4,
    invalid_communication_id = 6,
    invalid_service_id = 8,
    invalid_transport_type = 9,
    stale_connection = 10,
    invalid_path_mtu = 26,
    consumer = 28,
};

enum class SidrStatus : std::uint8_t { success, unsupported, rejected };

enum class Transport : std::uint8_t { rc, uc, rd, extended };
inline constexpr std::uint8_t extended_transport_xrc = 1;

// Path MTUs travel as 1 (256 bytes) to 5 (4096).
constexpr bool is_mtu_code(std::uint8_t code) {
    return code >= 1 && code <= 5;
}
constexpr std::uint32_t mtu_bytes(std::uint8_t code) {
    return 128U << code;
}
std::uint8_t mtu_code(std::uint32_t bytes);

struct Req {
    static constexpr std::uint16_t attribute = 0x10;
    std::uint32_t local_id;
    std::uint64_t service_id;
    Bytes<8> guid;
    std::uint32_t qpn;
    std::uint32_t starting_psn;  // what the sender expects to receive
    std::uint8_t responder_resources;
    std::uint8_t initiator_depth;
    std::uint8_t remote_response_timeout;
    std::uint8_t local_response_timeout;
    std::uint8_t max_cm_retries;
    Transport transport;
    std::uint8_t extended_transport;
    std::uint8_t flow_control;
    std::uint8_t retry_count;
    std::uint8_t rnr_retry;
    std::uint8_t srq;
    std::uint8_t path_mtu;
    std::uint16_t pkey;
    std::uint16_t local_lid;
    std::uint16_t remote_lid;
    Gid local_gid;
    Gid remote_gid;
    std::uint32_t flow_label;
    std::uint8_t packet_rate;
    std::uint8_t traffic_class;
    std::uint8_t hop_limit;
    std::uint8_t service_level;
    std::uint8_t ack_timeout;
    Bytes<92> private_data;
};

// "Message received": the answer will take longer than the usual timeout.
struct Mra {
    static constexpr std::uint16_t attribute = 0x11;
    std::uint32_t local_id;
    std::uint32_t remote_id;
    Subject subject;
    std::uint8_t service_timeout;
};

struct Rej {
    static constexpr std::uint16_t attribute = 0x12;
    std::uint32_t local_id;
    std::uint32_t remote_id;
    Subject subject;
    RejectReason reason;
    std::uint8_t detail_bytes;
    Bytes<72> detail;
    Bytes<148> private_data;
};

struct Rep {
    static constexpr std::uint16_t attribute = 0x13;
    std::uint32_t local_id;
    std::uint32_t remote_id;
    std::uint32_t qpn;
    std::uint32_t xrc_qpn;  // in place of `qpn`, from an XRC receive QP
    std::uint32_t starting_psn;
    std::uint8_t responder_resources;
    std::uint8_t initiator_depth;
    std::uint8_t target_ack_delay;
    std::uint8_t flow_control;
    std::uint8_t rnr_retry;
    std::uint8_t srq;
    Bytes<8> guid;
    Bytes<196> private_data;
};

struct Rtu {
    static constexpr std::uint16_t attribute = 0x14;
    std::uint32_t local_id;
    std::uint32_t remote_id;
    Bytes<224> private_data;
};

struct Dreq {
    static constexpr std::uint16_t attribute = 0x15;
    std::uint32_t local_id;
    std::uint32_t remote_id;
    std::uint32_t remote_qpn;
};

struct Drep {
    static constexpr std::uint16_t attribute = 0x16;
    std::uint32_t local_id;
    std::uint32_t remote_id;
};

// Service ID resolution: which UD QP serves this port?
struct SidrReq {
    static constexpr std::uint16_t attribute = 0x17;
    std::uint32_t request_id;
    std::uint16_t pkey;
    std::uint64_t service_id;
    Bytes<216> private_data;
};

struct SidrRep {
    static constexpr std::uint16_t attribute = 0x18;
    std::uint32_t request_id;
    SidrStatus status;
    std::uint32_t qpn;
    std::uint64_t service_id;
    std::uint32_t qkey;
    Bytes<136> private_data;
};

using Message = std::variant<Req, Mra, Rej, Rep, Rtu, Dreq, Drep, SidrReq, SidrRep>;

struct Envelope {
    std::uint64_t transaction;  // an answer repeats its question's
    Message message;
};

// Nothing, unless the MAD is one of the messages above. Reserved bits may hold anything.
std::optional<Envelope> parse(const Mad& mad);
Mad encode(Envelope envelope);

// ---- How IP addresses and ports ride on these messages

// Opens the private data of a REQ or a SIDR REQ.
struct IpHeader {
    static constexpr std::uint8_t bytes = 36;
    abi::CmAddress source;
    Gid destination;
};

std::optional<IpHeader> parse_ip_header(const Bytes<IpHeader::bytes>& bytes);
Bytes<IpHeader::bytes> encode(const IpHeader& header);

}  // namespace uroce::cm
