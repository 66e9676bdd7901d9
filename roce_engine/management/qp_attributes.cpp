// What a program must set to take its QP to each state of a connection.
#include "roce_engine/management/connections.hpp"

namespace uroce::cm {
namespace {

namespace mask = abi::qp_mask;
using abi::QpState;
using abi::QpType;

// As Linux: 655 ms, so that programs which count on few RNR retries behave as they do there.
constexpr std::uint8_t min_rnr_timer = 0;

void to_init(abi::CmQpChange& change, QpType type, const Connection* connection) {
    change.mask |= mask::pkey_index | mask::port | (type == QpType::ud ? mask::qkey : mask::access);
    if (type == QpType::ud || connection == nullptr) return;
    change.attributes.access = abi::access::remote_write;
    if (connection->responder_resources > 0) {
        change.attributes.access |= abi::access::remote_read | abi::access::remote_atomic;
    }
}

void to_rtr(abi::CmQpChange& change, const Connection& connection) {
    abi::QpAttributes& attributes = change.attributes;
    change.mask |= mask::path | mask::path_mtu | mask::destination_qpn | mask::receive_psn;
    attributes.path = connection.path;
    attributes.path_mtu_bytes = mtu_bytes(connection.path_mtu);
    attributes.destination_qpn = connection.remote_qpn;
    attributes.receive_psn = connection.receive_psn;
    if (connection.type == QpType::rc || connection.type == QpType::xrc_receive) {
        change.mask |= mask::responder_resources | mask::min_rnr_timer;
        attributes.responder_resources = connection.responder_resources;
        attributes.min_rnr_timer = min_rnr_timer;
    }
}

void to_rts(abi::CmQpChange& change, const Connection& connection, const abi::CmOptions& options) {
    abi::QpAttributes& attributes = change.attributes;
    change.mask |= mask::send_psn;
    attributes.send_psn = connection.send_psn;
    if (connection.type == QpType::uc) return;
    change.mask |= mask::timeout;
    attributes.timeout = options.has_ack_timeout ? options.ack_timeout : connection.ack_timeout;
    if (connection.type == QpType::xrc_receive) return;
    change.mask |= mask::retry_count | mask::rnr_retry | mask::initiator_depth;
    attributes.retry_count = connection.retry_count;
    attributes.rnr_retry = connection.rnr_retry;
    attributes.initiator_depth = connection.initiator_depth;
}

}  // namespace

std::optional<abi::CmQpChange> Connections::qp_change(ConnectionId id, QpState state, QpType type,
                                                      const abi::CmOptions& options) const {
    const Connection* connection = find(id);
    abi::CmQpChange change{mask::state, {.qkey = abi::cm_datagram_qkey, .state = state, .port = 1}};
    if (state == QpState::init) {
        to_init(change, type, connection);
        return change;
    }
    if (state != QpState::rtr && state != QpState::rts) return std::nullopt;
    if (type == QpType::ud) {
        if (state == QpState::rts) change.mask |= mask::send_psn;
        return change;
    }
    if (connection == nullptr || connection->state == State::req_sent) return std::nullopt;
    if (state == QpState::rtr) {
        to_rtr(change, *connection);
    } else {
        to_rts(change, *connection, options);
    }
    return change;
}

}  // namespace uroce::cm
