#include "verbs_provider/cm/kernel_structs.hpp"

#include <algorithm>
#include <bit>

#include "common/net/address.hpp"
#include "verbs_provider/boundary.hpp"
#include "verbs_provider/link/device.hpp"
#include "verbs_provider/objects/queries.hpp"

namespace uroce::provider::cm {
namespace {

constexpr std::uint8_t selector_exactly = 2;
constexpr std::uint32_t no_device_index = ~0U;

sockaddr_in6 to_kernel(const abi::CmAddress& address) {
    return std::bit_cast<sockaddr_in6>(socket_address_of(address.ip, address.port));
}

ib_uverbs_ah_attr to_kernel(const abi::AddressVector& path) {
    ib_uverbs_ah_attr result{.grh = {.flow_label = path.flow_label,
                                     .sgid_index = path.source_index,
                                     .hop_limit = path.hop_limit,
                                     .traffic_class = path.traffic_class},
                             .sl = path.service_level,
                             .is_global = 1,
                             .port_num = only_port};
    std::ranges::copy(path.destination, result.grh.dgid);
    return result;
}

void put_private_data(auto& target, const abi::CmParameters& parameters) {
    std::ranges::copy(parameters.private_data, target.private_data);
    target.private_data_len = parameters.private_bytes;
}

}  // namespace

ScopedAddress address_from(const sockaddr_in6& socket_address) {
    std::optional<Gid> ip = gid_of(reinterpret_cast<const sockaddr*>(&socket_address));
    require(ip.has_value(), EAFNOSUPPORT);
    if (ip == ipv4_gid(htonl(loopback_in_disguise))) ip = ipv4_gid(htonl(INADDR_LOOPBACK));
    return {{*ip, ntohs(socket_address.sin6_port)},
            needs_scope(*ip) ? socket_address.sin6_scope_id : 0};
}

abi::CmParameters private_data_from(std::span<const std::uint8_t> data) {
    abi::CmParameters result{.private_bytes = static_cast<std::uint8_t>(data.size())};
    std::ranges::copy(data, result.private_data.begin());
    return result;
}

abi::CmParameters parameters_from(const rdma_ucm_conn_param& parameters) {
    abi::CmParameters result =
        private_data_from(std::span(parameters.private_data, parameters.private_data_len));
    result.qpn = parameters.qp_num & 0xffffff;
    result.qkey = parameters.qkey;
    result.responder_resources = parameters.responder_resources;
    result.initiator_depth = parameters.initiator_depth;
    result.retry_count = parameters.retry_count;
    result.rnr_retry = parameters.rnr_retry_count;
    result.flow_control = parameters.flow_control;
    result.srq = parameters.srq;
    return result;
}

rdma_ucm_query_route_resp to_kernel(const abi::CmRoute& route, std::uint64_t guid) {
    rdma_ucm_query_route_resp result{.node_guid = guid, .ibdev_index = no_device_index};
    result.src_addr = to_kernel(route.source);
    if (!route.destination.is_wildcard()) result.dst_addr = to_kernel(route.destination);
    if (guid == 0) return result;

    result.port_num = only_port;
    ib_user_path_rec& path = result.ib_route[0];
    std::ranges::copy(route.source.ip, path.sgid);
    std::ranges::copy(route.destination.ip, path.dgid);
    path.pkey = default_pkey;
    if (!route.has_path) return result;

    result.num_paths = 1;
    path.flow_label = htonl(route.path.flow_label);
    path.hop_limit = route.path.hop_limit;
    path.traffic_class = route.path.traffic_class;
    path.sl = route.path.service_level;
    path.reversible = path.numb_path = 1;
    path.mtu_selector = path.rate_selector = path.packet_life_time_selector = selector_exactly;
    path.mtu = mtu_code(route.path_mtu_bytes);
    // A packet's lifetime is half the ACK timeout, and both are exponents of two.
    path.packet_life_time = static_cast<std::uint8_t>(std::max(route.ack_timeout - 1, 0));
    return result;
}

ib_uverbs_qp_attr to_kernel(const abi::CmQpChange& change) {
    const abi::QpAttributes& attributes = change.attributes;
    return {
        .qp_attr_mask = change.mask,
        .qp_state = static_cast<std::uint32_t>(attributes.state),
        .path_mtu = mtu_code(attributes.path_mtu_bytes),
        .qkey = attributes.qkey,
        .rq_psn = attributes.receive_psn,
        .sq_psn = attributes.send_psn,
        .dest_qp_num = attributes.destination_qpn,
        .qp_access_flags = attributes.access,
        .ah_attr = to_kernel(attributes.path),
        .pkey_index = attributes.pkey_index,
        .max_rd_atomic = attributes.initiator_depth,
        .max_dest_rd_atomic = attributes.responder_resources,
        .min_rnr_timer = attributes.min_rnr_timer,
        .port_num = attributes.port,
        .timeout = attributes.timeout,
        .retry_cnt = attributes.retry_count,
        .rnr_retry = attributes.rnr_retry,
    };
}

rdma_ucm_event_resp to_kernel(const abi::CmEvent& event, abi::QpType type) {
    const abi::CmParameters& parameters = event.parameters;
    rdma_ucm_event_resp result{.event = static_cast<std::uint32_t>(event.type),
                               .status = static_cast<std::uint32_t>(event.status)};
    if (type == abi::QpType::ud) {
        result.param.ud = {parameters.qpn, parameters.qkey, to_kernel(event.path)};
        put_private_data(result.param.ud, parameters);
    } else {
        result.param.conn = {.qp_num = parameters.qpn,
                             .srq = parameters.srq,
                             .responder_resources = parameters.responder_resources,
                             .initiator_depth = parameters.initiator_depth,
                             .flow_control = parameters.flow_control,
                             .retry_count = parameters.retry_count,
                             .rnr_retry_count = parameters.rnr_retry};
        put_private_data(result.param.conn, parameters);
    }
    return result;
}

}  // namespace uroce::provider::cm
