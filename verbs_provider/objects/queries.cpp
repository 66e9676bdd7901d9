#include "verbs_provider/objects/queries.hpp"

#include <algorithm>
#include <climits>
#include <cstring>
#include <ctime>

#include "verbs_provider/memory/address_space.hpp"
#include "verbs_provider/objects/context.hpp"
#include "verbs_provider/objects/device_memory.hpp"

namespace uroce::provider {
namespace {

// A locally administered OUI, which no vendor can own.
constexpr std::uint32_t vendor_id = 0x027572;
constexpr std::uint64_t clock_khz = 1'000'000;

// The port has no signalling rate. It reports four lanes of 25 Gb/s, as programs expect one.
constexpr std::uint8_t four_lanes = 2;
constexpr std::uint8_t lane_speed_edr = 32;
constexpr std::uint64_t speed_in_100_mbps = 1000;
constexpr std::uint8_t physical_polling = 2;
constexpr std::uint8_t physical_link_up = 5;

constexpr unsigned capabilities =
    IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_CURR_QP_STATE_MOD |
    IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |
    IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B |
    IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_XRC;

template <typename Struct>
void copy_to_caller(const Struct& value, void* destination, std::size_t size) {
    std::memset(destination, 0, size);
    std::memcpy(destination, &value, std::min(size, sizeof value));
}

ibv_device_attr basic_attributes(const abi::LinkInfo& link) {
    return {
        .fw_ver = UROCE_VERSION,
        .node_guid = link.guid,
        .sys_image_guid = link.guid,
        .max_mr_size = UINT64_MAX,
        .page_size_cap = ~(page_bytes() - 1),
        .vendor_id = vendor_id,
        .vendor_part_id = 1,
        .hw_ver = abi::version,
        .max_qp = abi::max_qps,
        .max_qp_wr = abi::max_qp_entries,
        .device_cap_flags = capabilities,
        .max_sge = abi::max_sges,
        .max_sge_rd = abi::max_sges,
        .max_cq = abi::max_cqs,
        .max_cqe = abi::max_cq_entries,
        .max_mr = abi::max_keys,
        .max_pd = abi::max_pds,
        .max_qp_rd_atom = abi::max_reads_in_flight,
        .max_res_rd_atom = abi::max_reads_in_flight * abi::max_qps,
        .max_qp_init_rd_atom = abi::max_reads_in_flight,
        .atomic_cap = IBV_ATOMIC_HCA,
        .max_mw = abi::max_keys,
        .max_mcast_grp = abi::max_multicast_groups,
        .max_mcast_qp_attach = abi::max_qps_per_multicast_group,
        .max_total_mcast_qp_attach = abi::max_multicast_groups * abi::max_qps_per_multicast_group,
        .max_ah = INT_MAX,
        .max_srq = abi::max_srqs,
        .max_srq_wr = abi::max_srq_entries,
        .max_srq_sge = abi::max_sges,
        .max_pkeys = 1,
        .local_ca_ack_delay = 15,
        .phys_port_cnt = 1,
    };
}

void leave_out_what_iwarp_lacks(ibv_device_attr_ex& device) {
    constexpr unsigned lacking = IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR |
                                 IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_XRC;
    ibv_device_attr& basic = device.orig_attr;
    device.device_cap_flags_ex = basic.device_cap_flags &= ~lacking;
    basic.max_ah = basic.max_mcast_grp = basic.max_mcast_qp_attach = 0;
    basic.max_total_mcast_qp_attach = 0;
    auto& on_demand = device.odp_caps.per_transport_caps;
    on_demand.uc_odp_caps = on_demand.ud_odp_caps = device.xrc_odp_caps = 0;
    device.packet_pacing_caps = {};
}

std::uint32_t saturated(std::uint64_t count) {
    return static_cast<std::uint32_t>(std::min<std::uint64_t>(count, UINT32_MAX));
}

// Returns all zeros for an empty entry of the table.
ibv_gid_entry gid_entry(const abi::LinkInfo& link, std::uint32_t port, std::uint32_t index) {
    require(port == only_port && index < abi::max_addresses);
    if (!link.has_address_at(index)) return {};
    return {.gid = std::bit_cast<ibv_gid>(link.addresses[index].gid),
            .gid_index = index,
            .port_num = port,
            .gid_type = link.shows_roce() ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB,
            .ndev_ifindex = link.interface_index};
}

}  // namespace

void query_device(ibv_context* context, const ibv_query_device_ex_input* input,
                  ibv_device_attr_ex* attributes, std::size_t size) {
    require((input == nullptr || input->comp_mask == 0) && size >= sizeof(ibv_device_attr));
    constexpr std::uint32_t messages =
        IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV;
    constexpr std::uint32_t everything =
        messages | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC;
    ibv_device_attr_ex device{
        .orig_attr = basic_attributes(ours(context).link),
        .odp_caps = {.general_caps = IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
                     .per_transport_caps = {.rc_odp_caps = everything,
                                            .uc_odp_caps = messages | IBV_ODP_SUPPORT_WRITE,
                                            .ud_odp_caps = messages}},
        .completion_timestamp_mask = UINT64_MAX,
        .hca_core_clock = clock_khz,
        .device_cap_flags_ex = capabilities,
        .packet_pacing_caps = {.qp_rate_limit_min = 1,
                               .qp_rate_limit_max = UINT32_MAX,
                               .supported_qpts = 1U << IBV_QPT_RC | 1U << IBV_QPT_UC |
                                                 1U << IBV_QPT_UD | 1U << IBV_QPT_XRC_SEND},
        .max_dm_size = max_device_memory_bytes,
        .xrc_odp_caps = everything & ~std::uint32_t{IBV_ODP_SUPPORT_RECV},
        .phys_port_cnt_ex = 1,
    };
    if (ours(context).link.is_iwarp()) leave_out_what_iwarp_lacks(device);
    copy_to_caller(device, attributes, size);
}

ibv_port_attr port_attributes(const abi::LinkInfo& link) {
    ibv_port_attr state{
        .state = link.up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = mtu_code(link.max_path_mtu_bytes),
        .gid_tbl_len = abi::max_addresses,
        .port_cap_flags = IBV_PORT_CM_SUP,
        .max_msg_sz = abi::max_message_bytes,
        .bad_pkey_cntr = saturated(link.bad_pkeys),
        .qkey_viol_cntr = saturated(link.bad_qkeys),
        .pkey_tbl_len = 1,
        .lid = link.lid,
        .sm_lid = link.lid,
        .max_vl_num = 1,
        .active_width = four_lanes,
        .active_speed = lane_speed_edr,
        .phys_state = link.up ? physical_link_up : physical_polling,
        .link_layer = IBV_LINK_LAYER_INFINIBAND,
    };
    if (link.lid == 0) state.link_layer = IBV_LINK_LAYER_ETHERNET;
    if (link.shows_roce()) {
        state.port_cap_flags |= IBV_PORT_IP_BASED_GIDS;
        state.flags = IBV_QPF_GRH_REQUIRED;
    }
    return state;
}

void query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attributes,
                std::size_t size) {
    require(port == only_port);
    const abi::LinkInfo link = ours(context).control.call(abi::DescribeLink{}).reply;
    copy_to_caller(port_attributes(link), attributes, size);
}

void query_port_speed(std::uint32_t port, std::uint64_t* speed) {
    require(port == only_port);
    *speed = speed_in_100_mbps;
}

void query_clock(ibv_context* /*context*/, ibv_values_ex* values) {
    require((values->comp_mask & ~std::uint32_t{IBV_VALUES_MASK_RAW_CLOCK}) == 0);
    if (values->comp_mask != 0) ::clock_gettime(CLOCK_MONOTONIC, &values->raw_clock);
}

void query_gid_entry(ibv_context* context, std::uint32_t port, std::uint32_t index,
                     ibv_gid_entry* entry, std::uint32_t flags, std::size_t size) {
    require(flags == 0 && size >= sizeof *entry);
    const ibv_gid_entry found = gid_entry(ours(context).current_link(), port, index);
    require(found.port_num != 0, ENODATA);
    copy_to_caller(found, entry, size);
}

ssize_t query_gid_table(ibv_context* context, ibv_gid_entry* entries, std::size_t room,
                        std::uint32_t flags, std::size_t size) {
    if (flags != 0 || size < sizeof *entries) return -EINVAL;
    const abi::LinkInfo link = ours(context).current_link();
    std::size_t count = 0;
    for (std::uint32_t index = 0; index < link.address_count; ++index) {
        if (!link.has_address_at(index)) continue;
        if (count == room) return -EINVAL;
        copy_to_caller(gid_entry(link, only_port, index),
                       reinterpret_cast<std::byte*>(entries) + count++ * size, size);
    }
    return static_cast<ssize_t>(count);
}

void query_gid(ibv_context* context, std::uint8_t port, int index, ibv_gid* gid) {
    *gid = gid_entry(ours(context).current_link(), port, index).gid;
}

void query_gid_is_roce_v2(ibv_context* context, std::uint8_t port, unsigned index, int* answer) {
    *answer = gid_entry(ours(context).link, port, index).gid_type == IBV_GID_TYPE_ROCE_V2 ? 1 : 0;
}

void query_pkey(std::uint8_t port, int index, __be16* pkey) {
    require(port == only_port && index == 0);
    *pkey = default_pkey;
}

int find_pkey(std::uint8_t port, __be16 pkey) {
    if (port == only_port && pkey == default_pkey) return 0;
    errno = port == only_port ? ENOENT : EINVAL;
    return -1;
}

}  // namespace uroce::provider
