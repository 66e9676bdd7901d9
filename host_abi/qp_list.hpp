// The request behind `uroce stat --qps`, and the words for what it tells.
#pragma once

#include <array>
#include <string>

#include "host_abi/control.hpp"
#include "host_abi/qp_health.hpp"

namespace uroce::abi {

struct QpCounters : QpTraffic, QpProtocolCounters {};

struct QpCounterName {
    const char* name;
    std::uint64_t QpCounters::*member;
    bool is_roces_own = true;
};

inline constexpr std::array<QpCounterName, 15> qp_counter_names{{
    {"tx_packets", &QpCounters::tx_packets, false},
    {"tx_bytes", &QpCounters::tx_bytes, false},
    {"rx_packets", &QpCounters::rx_packets, false},
    {"rx_bytes", &QpCounters::rx_bytes, false},
    {"retransmitted_packets", &QpCounters::retransmitted_packets},
    {"local_ack_timeout_err", &QpCounters::local_ack_timeout_err},
    {"roce_adp_retrans", &QpCounters::roce_adp_retrans},
    {"packet_seq_err", &QpCounters::packet_seq_err},
    {"implied_nak_seq_err", &QpCounters::implied_nak_seq_err},
    {"rnr_nak_retry_err", &QpCounters::rnr_nak_retry_err},
    {"out_of_sequence", &QpCounters::out_of_sequence},
    {"duplicate_request", &QpCounters::duplicate_request},
    {"out_of_buffer", &QpCounters::out_of_buffer, false},
    {"np_cnp_sent", &QpCounters::np_cnp_sent},
    {"rp_cnp_handled", &QpCounters::rp_cnp_handled},
}};
static_assert(sizeof(QpCounters) == qp_counter_names.size() * sizeof(std::uint64_t));

struct QpFailureWords {
    const char* name;
    const char* explanation;
};

constexpr QpFailureWords words_for(QpFailure failure) {
    using enum QpFailure;
    switch (failure) {
        case none:
            break;
        case retries_exceeded:
            return {"retries_exceeded",
                    "a request was not acknowledged, and its retries ran out; the peer has gone, "
                    "or the path loses packets"};
        case long_packets_lost:
            return {"retries_exceeded",
                    "a long packet was never acknowledged, though the peer answers short ones; an "
                    "MTU in the path may be too small, which `uroce ping` finds out"};
        case rnr_retries_exceeded:
            return {"rnr_retries_exceeded",
                    "the peer had no receive posted, and the RNR retries ran out"};
        case remote_access_error:
            return {"remote_access_error", "the peer refused a request's rkey, bounds or rights"};
        case remote_invalid_request:
            return {"remote_invalid_request",
                    "the peer refused a request that its QP does not allow, or that was larger "
                    "than its receive"};
        case remote_operation_error:
            return {"remote_operation_error", "the peer could not carry out a request"};
        case bad_response:
            return {"bad_response", "the peer's response did not fit the request"};
        case send_protection_error:
            return {"send_protection_error",
                    "a request's lkey does not cover its buffer, or the buffer is unmapped"};
        case send_length_error:
            return {"send_length_error", "a request's length is not allowed for its kind"};
        case invalid_send:
            return {"invalid_send", "a request was malformed, or is not for this type of QP"};
        case window_bind_error:
            return {"window_bind_error", "a memory window could not be bound or invalidated"};
        case receive_too_small:
            return {"receive_too_small", "a message was larger than the receive posted for it"};
        case receive_protection_error:
            return {"receive_protection_error",
                    "a receive's lkey does not cover its buffer, or does not allow writing"};
        case invalidation_refused:
            return {"invalidation_refused", "the peer may not invalidate the key that it named"};
        case access_refused:
            return {"access_refused", "the peer's request had the wrong rkey, bounds or rights"};
        case request_refused:
            return {"request_refused",
                    "the peer's request was malformed, or the QP's attributes do not allow it"};
        case no_receive:
            return {"no_receive", "a message arrived, and no receive was posted for it in time"};
        case bad_crc:
            return {"bad_crc", "the peer's bytes were damaged in a way that TCP did not notice"};
        case connection_lost:
            return {"connection_lost", "its TCP connection was reset, or timed out"};
        case memory_fault:
            return {"memory_fault", "registered memory could not be written; was it unmapped?"};
        case cq_overrun:
            return {"cq_overrun", "its completion queue was full"};
    }
    return {"", ""};
}

constexpr const char* name_of(QpType type) {
    switch (type) {
        case QpType::rc:
            return "RC";
        case QpType::uc:
            return "UC";
        case QpType::ud:
            return "UD";
        case QpType::xrc_send:
            return "XRC_SEND";
        case QpType::xrc_receive:
            return "XRC_RECV";
    }
    return "";
}

constexpr const char* name_of(QpState state) {
    constexpr std::array names{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
    const auto index = static_cast<std::size_t>(state);
    return index < names.size() ? names[index] : "";
}

struct QpOwner {
    std::uint32_t pid = 0;  // in the link's PID namespace, or 0 if it is not there
    std::uint32_t uid = 0;
    std::array<char, 16> command{};  // printable ASCII, and then zeros

    std::string name() const { return std::string(command.data(), command.size()).c_str(); }
};

// The TCP connection of an iWARP QP.
struct QpStream {
    std::uint16_t port;
    std::uint16_t peer_port;
    std::uint8_t initiator_depth;
    std::uint8_t responder_resources;
    bool crc;
    Padding<1> padding;
};

struct QpRecord {
    std::uint64_t serial;  // unlike the number, never used again
    std::uint32_t number;
    QpType type;
    QpState state;
    QpFailure failure;
    bool connected;  // the members from `priority` to `receive_psn` mean something
    QpOwner owner;
    std::uint8_t priority;
    Gid address;
    Gid peer_address;
    bool reliable;  // so do `recovery`, and the members from `window_bytes` to `held_bytes`
    Recovery recovery;
    TransportKind transport;
    std::uint32_t peer_qpn;
    std::uint32_t path_mtu_bytes;
    std::uint32_t send_psn;  // the next that has never been sent
    std::uint32_t unacknowledged_psn;
    std::uint32_t receive_psn;
    std::uint64_t rate_limit_bps;  // the lower of DCQCN's and its program's, or 0 for none
    std::uint64_t window_bytes;
    std::uint64_t round_trip_ns;  // 0 if it has not been measured
    std::uint64_t held_bytes;
    QpStream stream;  // under iWARP, in place of all from `peer_qpn` on
    QpCounters counters;
};

// Calls `visit(name, value)` with a std::string or a std::uint64_t for all but the counters.
template <typename Visitor>
void for_each_property(const QpRecord& qp, Visitor visit) {
    const auto number = [&](const char* name, std::uint64_t value) { visit(name, value); };
    const auto text = [&](const char* name, const std::string& value) { visit(name, value); };
    number("qpn", qp.number);
    text("type", name_of(qp.type));
    text("state", name_of(qp.state));
    number("pid", qp.owner.pid);
    number("uid", qp.owner.uid);
    text("command", qp.owner.name());
    if (qp.connected) {
        text("address", to_string(qp.address));
        text("peer_address", to_string(qp.peer_address));
    }
    const bool is_iwarp = qp.transport == TransportKind::iwarp;
    if (qp.connected && is_iwarp) {
        number("port", qp.stream.port);
        number("peer_port", qp.stream.peer_port);
        text("crc", qp.stream.crc ? "on" : "off");
        number("initiator_depth", qp.stream.initiator_depth);
        number("responder_resources", qp.stream.responder_resources);
    } else if (qp.connected) {
        number("peer_qpn", qp.peer_qpn);
        number("priority", qp.priority);
        number("path_mtu", qp.path_mtu_bytes);
        number("send_psn", qp.send_psn);
        number("unacknowledged_psn", qp.unacknowledged_psn);
        number("receive_psn", qp.receive_psn);
    }
    if (qp.connected && qp.reliable && !is_iwarp) {
        text("recovery", name_of(qp.recovery));
        number("window_bytes", qp.window_bytes);
        if (qp.round_trip_ns != 0) number("round_trip_ns", qp.round_trip_ns);
        if (qp.recovery == Recovery::selective) number("held_bytes", qp.held_bytes);
    }
    if (!is_iwarp) number("rate_limit_bps", qp.rate_limit_bps);
    if (qp.failure != QpFailure::none) {
        text("failure", words_for(qp.failure).name);
        text("failure_explanation", words_for(qp.failure).explanation);
    }
}

// Calls `visit(name, value)` for each counter that the QP's transport has.
template <typename Visitor>
void for_each_counter(const QpRecord& qp, Visitor visit) {
    for (const auto& [name, member, is_roces_own] : qp_counter_names) {
        if (!is_roces_own || qp.transport == TransportKind::roce) visit(name, qp.counters.*member);
    }
}

struct QpCount {
    std::uint32_t records;
};

// Unless there are none, the reply carries a memfd of QpRecords, in the order of their numbers.
// Only root and the link's owner are shown other users' QPs.
struct ListQps {
    static constexpr Operation operation = Operation::list_qps;
    using Reply = QpCount;
    static constexpr std::uint32_t any = ~std::uint32_t{0};

    std::uint32_t number = any;
    std::uint32_t pid = any;
};

}  // namespace uroce::abi
