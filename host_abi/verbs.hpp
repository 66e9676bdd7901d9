// The vocabulary of verbs. Every number equals its namesake in <infiniband/verbs.h>, which the
// provider asserts, so that values cross the boundary by a cast.
#pragma once

#include <cstdint>

#include "common/net/address.hpp"
#include "host_abi/padding.hpp"

namespace uroce::abi {

enum class TransportKind : std::uint8_t { roce, iwarp };

constexpr const char* name_of(TransportKind transport) {
    return transport == TransportKind::iwarp ? "iwarp" : "roce";
}

enum class QpType : std::uint8_t { rc = 2, uc = 3, ud = 4, xrc_send = 9, xrc_receive = 10 };
enum class QpState : std::uint8_t { reset, init, rtr, rts, sqd, sqe, error };

enum class WorkOpcode : std::uint8_t {
    write = 0,
    write_with_immediate = 1,
    send = 2,
    send_with_immediate = 3,
    read = 4,
    compare_swap = 5,
    fetch_add = 6,
    local_invalidate = 7,
    bind_window = 8,
    send_with_invalidate = 9,
    atomic_write = 15,
};

namespace send_flag {
inline constexpr std::uint8_t fence = 1, signalled = 2, solicited = 4, inline_data = 8;
inline constexpr std::uint8_t carried = 16;  // the ring holds a copy of what the Sges name
}  // namespace send_flag

enum class CompletionStatus : std::uint8_t {
    success = 0,
    local_length_error = 1,
    local_qp_operation_error = 2,
    local_protection_error = 4,
    flushed = 5,
    window_bind_error = 6,
    bad_response = 7,
    local_access_error = 8,
    remote_invalid_request = 9,
    remote_access_error = 10,
    remote_operation_error = 11,
    retries_exceeded = 12,
    rnr_retries_exceeded = 13,
};

enum class CompletionOpcode : std::uint8_t {
    send = 0,
    write = 1,
    read = 2,
    compare_swap = 3,
    fetch_add = 4,
    bind_window = 5,
    local_invalidate = 6,
    atomic_write = 9,
    receive = 128,
    receive_write_immediate = 129,
};

namespace completion_flag {
inline constexpr std::uint8_t grh = 1, with_immediate = 2, with_invalidate = 8;
}

namespace access {
inline constexpr std::uint32_t local_write = 1, remote_write = 2, remote_read = 4,
                               remote_atomic = 8, bind_window = 16, zero_based = 32, on_demand = 64;
}

enum class AsyncEventType : std::uint32_t {
    cq_error = 0,
    qp_fatal = 1,
    qp_request_error = 2,
    qp_access_error = 3,
    communication_established = 4,
    sq_drained = 5,
    device_fatal = 8,
    port_active = 9,
    port_error = 10,
    srq_limit_reached = 15,
    last_wqe_reached = 16,
    gid_change = 18,
};

// Where packets go, and how they are marked on the way.
struct AddressVector {
    Gid destination;
    std::uint32_t flow_label;
    std::uint8_t source_index;  // into the link's addresses
    std::uint8_t hop_limit;
    std::uint8_t traffic_class;
    std::uint8_t service_level;
};
static_assert(sizeof(AddressVector) == 24);

// Which members of QpAttributes a modification sets.
namespace qp_mask {
inline constexpr std::uint32_t state = 1U << 0, current_state = 1U << 1, notify_drained = 1U << 2,
                               access = 1U << 3, pkey_index = 1U << 4, port = 1U << 5,
                               qkey = 1U << 6, path = 1U << 7, path_mtu = 1U << 8,
                               timeout = 1U << 9, retry_count = 1U << 10, rnr_retry = 1U << 11,
                               receive_psn = 1U << 12, initiator_depth = 1U << 13,
                               alternate_path = 1U << 14, min_rnr_timer = 1U << 15,
                               send_psn = 1U << 16, responder_resources = 1U << 17,
                               migration_state = 1U << 18, capacity = 1U << 19,
                               destination_qpn = 1U << 20, rate_limit = 1U << 25;
}

struct QpAttributes {
    AddressVector path;
    std::uint32_t qkey;
    std::uint32_t receive_psn;
    std::uint32_t send_psn;
    std::uint32_t destination_qpn;
    std::uint32_t access;
    std::uint32_t path_mtu_bytes;
    std::uint32_t rate_limit_kbps;  // 0 for none
    std::uint32_t max_burst_bytes;  // set with the rate limit; 0 leaves it to the link
    std::uint16_t pkey_index;
    QpState state;
    QpState current_state;
    std::uint8_t notify_drained;
    std::uint8_t draining;             // reported only
    std::uint8_t initiator_depth;      // max_rd_atomic
    std::uint8_t responder_resources;  // max_dest_rd_atomic
    std::uint8_t min_rnr_timer;
    std::uint8_t port;
    std::uint8_t timeout;
    std::uint8_t retry_count;
    std::uint8_t rnr_retry;
    Padding<3> padding;
};

constexpr bool is_send(WorkOpcode opcode) {
    return opcode == WorkOpcode::send || opcode == WorkOpcode::send_with_immediate ||
           opcode == WorkOpcode::send_with_invalidate;
}

constexpr bool is_write(WorkOpcode opcode) {
    return opcode == WorkOpcode::write || opcode == WorkOpcode::write_with_immediate;
}

constexpr bool is_atomic(WorkOpcode opcode) {
    return opcode == WorkOpcode::compare_swap || opcode == WorkOpcode::fetch_add;
}

// The local NIC carries these out, and sends no packet.
constexpr bool is_local(WorkOpcode opcode) {
    return opcode == WorkOpcode::local_invalidate || opcode == WorkOpcode::bind_window;
}

constexpr bool supports(QpType type, WorkOpcode opcode) {
    const bool plain_send = is_send(opcode) && opcode != WorkOpcode::send_with_invalidate;
    switch (type) {
        case QpType::ud:
            return plain_send;
        case QpType::uc:
            return plain_send || is_write(opcode) || is_local(opcode);
        case QpType::rc:
        case QpType::xrc_send:
            return opcode <= WorkOpcode::send_with_invalidate || opcode == WorkOpcode::atomic_write;
        default:
            return false;
    }
}

// Of what an RC QP supports, iWARP has no message for these two.
constexpr bool iwarp_lacks(WorkOpcode opcode) {
    return opcode == WorkOpcode::send_with_immediate || opcode == WorkOpcode::atomic_write;
}

}  // namespace uroce::abi
