// The library's exported functions. Each serves our devices and passes the others to the real
// libibverbs, which also keeps the helpers that take no device or object. Those that list
// devices are in device_list.cpp.
#include <infiniband/verbs.h>

#include <cstddef>

#include "verbs_provider/attach/real_library.hpp"
#include "verbs_provider/objects/address_handle.hpp"
#include "verbs_provider/objects/completion_queue.hpp"
#include "verbs_provider/objects/domains.hpp"
#include "verbs_provider/objects/queries.hpp"
#include "verbs_provider/objects/queue_pair.hpp"
#include "verbs_provider/objects/regions.hpp"
#include "verbs_provider/objects/shared_receive_queue.hpp"

// The header wraps these in macros of the same name.
#undef ibv_query_port
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

using namespace uroce::provider;

// ---- Devices

UROCE_EXPORT const char* ibv_get_device_name(ibv_device* device) {
    return device->name;
}

UROCE_EXPORT __be64 ibv_get_device_guid(ibv_device* device) {
    FORWARD_UNLESS_OURS(device, ibv_get_device_guid, device);
    return ours(device).guid;
}

// A link has no index to give: indices are the kernel's, and programs may pass them to netlink.
UROCE_EXPORT int ibv_get_device_index(ibv_device* device) {
    FORWARD_UNLESS_OURS(device, ibv_get_device_index, device);
    return -1;
}

UROCE_EXPORT ibv_context* ibv_open_device(ibv_device* device) {
    FORWARD_UNLESS_OURS(device, ibv_open_device, device);
    return c_verb<open_device>(device);
}

UROCE_EXPORT int ibv_close_device(ibv_context* context) {
    FORWARD_UNLESS_OURS(context, ibv_close_device, context);
    return minus_one_on(c_verb<close_device>(context));
}

// ---- Queries

UROCE_EXPORT int ibv_query_device(ibv_context* context, ibv_device_attr* attributes) {
    FORWARD_UNLESS_OURS(context, ibv_query_device, context, attributes);
    return c_verb<query_device>(context, nullptr, reinterpret_cast<ibv_device_attr_ex*>(attributes),
                                sizeof *attributes);
}

// Callers of this symbol may have been built when the struct ended at `flags`.
UROCE_EXPORT int ibv_query_port(ibv_context* context, uint8_t port,
                                _compat_ibv_port_attr* attributes) {
    FORWARD_UNLESS_OURS(context, ibv_query_port, context, port, attributes);
    return c_verb<query_port>(context, port, reinterpret_cast<ibv_port_attr*>(attributes),
                              offsetof(ibv_port_attr, port_cap_flags2));
}

UROCE_EXPORT int ibv_query_gid(ibv_context* context, uint8_t port, int index, ibv_gid* gid) {
    FORWARD_UNLESS_OURS(context, ibv_query_gid, context, port, index, gid);
    return minus_one_on(c_verb<query_gid>(context, port, index, gid));
}

UROCE_EXPORT int ibv_query_gid_type(ibv_context* context, uint8_t port, unsigned index, int* type) {
    FORWARD_UNLESS_OURS(context, ibv_query_gid_type, context, port, index, type);
    return minus_one_on(c_verb<query_gid_is_roce_v2>(context, port, index, type));
}

UROCE_EXPORT int _ibv_query_gid_ex(ibv_context* context, uint32_t port, uint32_t index,
                                   ibv_gid_entry* entry, uint32_t flags, size_t size) {
    FORWARD_UNLESS_OURS(context, _ibv_query_gid_ex, context, port, index, entry, flags, size);
    return c_verb<query_gid_entry>(context, port, index, entry, flags, size);
}

UROCE_EXPORT ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, size_t room,
                                          uint32_t flags, size_t size) {
    FORWARD_UNLESS_OURS(context, _ibv_query_gid_table, context, entries, room, flags, size);
    return query_gid_table(context, entries, room, flags, size);
}

UROCE_EXPORT int ibv_query_pkey(ibv_context* context, uint8_t port, int index, __be16* pkey) {
    FORWARD_UNLESS_OURS(context, ibv_query_pkey, context, port, index, pkey);
    return minus_one_on(c_verb<query_pkey>(port, index, pkey));
}

UROCE_EXPORT int ibv_get_pkey_index(ibv_context* context, uint8_t port, __be16 pkey) {
    FORWARD_UNLESS_OURS(context, ibv_get_pkey_index, context, port, pkey);
    return find_pkey(port, pkey);
}

// ---- Events

UROCE_EXPORT int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
    FORWARD_UNLESS_OURS(context, ibv_get_async_event, context, event);
    return get_async_event(context, event);
}

UROCE_EXPORT void ibv_ack_async_event(ibv_async_event* event) {
    const EventSubject subject = subject_of(*event);
    if (subject.context == nullptr) return UROCE_REAL(ibv_ack_async_event)(event);
    FORWARD_UNLESS_OURS(subject.context, ibv_ack_async_event, event);
    ours(subject.context).event_targets->acknowledge(subject.handle, 1);
}

UROCE_EXPORT ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
    FORWARD_UNLESS_OURS(context, ibv_create_comp_channel, context);
    return c_verb<create_channel>(context);
}

UROCE_EXPORT int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
    FORWARD_UNLESS_OURS(channel->context, ibv_destroy_comp_channel, channel);
    return c_verb<destroy_channel>(channel);
}

UROCE_EXPORT int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
    FORWARD_UNLESS_OURS(channel->context, ibv_get_cq_event, channel, cq, cq_context);
    return get_cq_event(channel, cq, cq_context);
}

UROCE_EXPORT void ibv_ack_cq_events(ibv_cq* cq, unsigned events) {
    FORWARD_UNLESS_OURS(cq->context, ibv_ack_cq_events, cq, events);
    ours(cq->context).event_targets->acknowledge(cq->handle, events);
}

// ---- Domains and memory

UROCE_EXPORT ibv_pd* ibv_alloc_pd(ibv_context* context) {
    FORWARD_UNLESS_OURS(context, ibv_alloc_pd, context);
    return c_verb<allocate_pd>(context);
}

UROCE_EXPORT int ibv_dealloc_pd(ibv_pd* pd) {
    FORWARD_UNLESS_OURS(pd->context, ibv_dealloc_pd, pd);
    return c_verb<deallocate_pd>(pd);
}

UROCE_EXPORT ibv_mr* ibv_reg_mr(ibv_pd* pd, void* address, size_t length, int access) {
    FORWARD_UNLESS_OURS(pd->context, ibv_reg_mr, pd, address, length, access);
    return c_verb<register_region>(pd, address, length, reinterpret_cast<uintptr_t>(address),
                                   access);
}

UROCE_EXPORT ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* address, size_t length, uint64_t iova,
                                     int access) {
    FORWARD_UNLESS_OURS(pd->context, ibv_reg_mr_iova, pd, address, length, iova, access);
    return c_verb<register_region>(pd, address, length, iova, access);
}

UROCE_EXPORT ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* address, size_t length, uint64_t iova,
                                      unsigned access) {
    FORWARD_UNLESS_OURS(pd->context, ibv_reg_mr_iova2, pd, address, length, iova, access);
    return c_verb<register_region>(pd, address, length, iova, access);
}

UROCE_EXPORT int ibv_rereg_mr(ibv_mr* mr, int changes, ibv_pd* pd, void* address, size_t length,
                              int access) {
    FORWARD_UNLESS_OURS(mr->context, ibv_rereg_mr, mr, changes, pd, address, length, access);
    const int error = c_verb<reregister_region>(mr, changes, pd, address, length, access);
    return error == 0 ? 0 : IBV_REREG_MR_ERR_INPUT;
}

UROCE_EXPORT int ibv_dereg_mr(ibv_mr* mr) {
    FORWARD_UNLESS_OURS(mr->context, ibv_dereg_mr, mr);
    return c_verb<deregister_region>(mr);
}

// ---- Queues

UROCE_EXPORT ibv_cq* ibv_create_cq(ibv_context* context, int entries, void* cq_context,
                                   ibv_comp_channel* channel, int vector) {
    FORWARD_UNLESS_OURS(context, ibv_create_cq, context, entries, cq_context, channel, vector);
    return c_verb<create_cq>(context, entries, cq_context, channel, vector);
}

UROCE_EXPORT int ibv_resize_cq(ibv_cq* cq, int entries) {
    FORWARD_UNLESS_OURS(cq->context, ibv_resize_cq, cq, entries);
    return c_verb<resize_cq>(cq, entries);
}

UROCE_EXPORT int ibv_destroy_cq(ibv_cq* cq) {
    FORWARD_UNLESS_OURS(cq->context, ibv_destroy_cq, cq);
    return c_verb<destroy_cq>(cq);
}

UROCE_EXPORT ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* attributes) {
    FORWARD_UNLESS_OURS(pd->context, ibv_create_srq, pd, attributes);
    return c_verb<create_srq>(pd, attributes);
}

UROCE_EXPORT int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* attributes, int mask) {
    FORWARD_UNLESS_OURS(srq->context, ibv_modify_srq, srq, attributes, mask);
    return c_verb<modify_srq>(srq, attributes, mask);
}

UROCE_EXPORT int ibv_query_srq(ibv_srq* srq, ibv_srq_attr* attributes) {
    FORWARD_UNLESS_OURS(srq->context, ibv_query_srq, srq, attributes);
    return c_verb<query_srq>(srq, attributes);
}

UROCE_EXPORT int ibv_destroy_srq(ibv_srq* srq) {
    FORWARD_UNLESS_OURS(srq->context, ibv_destroy_srq, srq);
    return c_verb<destroy_srq>(srq);
}

UROCE_EXPORT ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* attributes) {
    FORWARD_UNLESS_OURS(pd->context, ibv_create_qp, pd, attributes);
    return c_verb<create_qp>(pd, attributes);
}

UROCE_EXPORT ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) {
    FORWARD_UNLESS_OURS(qp->context, ibv_qp_to_qp_ex, qp);
    return ours(qp).extended ? &ours(qp) : unsupported<ibv_qp_ex*>();
}

UROCE_EXPORT int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
    FORWARD_UNLESS_OURS(qp->context, ibv_modify_qp, qp, attributes, mask);
    return c_verb<modify_qp>(qp, attributes, mask);
}

UROCE_EXPORT int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask,
                              ibv_qp_init_attr* creation) {
    FORWARD_UNLESS_OURS(qp->context, ibv_query_qp, qp, attributes, mask, creation);
    return c_verb<query_qp>(qp, attributes, creation);
}

// The last byte of a message lands last, but the others may land in any order.
UROCE_EXPORT int ibv_query_qp_data_in_order(ibv_qp* qp, ibv_wr_opcode opcode, uint32_t flags) {
    FORWARD_UNLESS_OURS(qp->context, ibv_query_qp_data_in_order, qp, opcode, flags);
    return 0;
}

UROCE_EXPORT int ibv_destroy_qp(ibv_qp* qp) {
    FORWARD_UNLESS_OURS(qp->context, ibv_destroy_qp, qp);
    return c_verb<destroy_qp>(qp);
}

// ---- Addresses

UROCE_EXPORT int ibv_attach_mcast(ibv_qp* qp, const ibv_gid* group, uint16_t lid) {
    FORWARD_UNLESS_OURS(qp->context, ibv_attach_mcast, qp, group, lid);
    return c_verb<change_multicast>(qp, group, true);
}

UROCE_EXPORT int ibv_detach_mcast(ibv_qp* qp, const ibv_gid* group, uint16_t lid) {
    FORWARD_UNLESS_OURS(qp->context, ibv_detach_mcast, qp, group, lid);
    return c_verb<change_multicast>(qp, group, false);
}

UROCE_EXPORT ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attributes) {
    FORWARD_UNLESS_OURS(pd->context, ibv_create_ah, pd, attributes);
    return c_verb<create_address_handle>(pd, attributes);
}

UROCE_EXPORT int ibv_init_ah_from_wc(ibv_context* context, uint8_t port, ibv_wc* completion,
                                     ibv_grh* header, ibv_ah_attr* attributes) {
    FORWARD_UNLESS_OURS(context, ibv_init_ah_from_wc, context, port, completion, header,
                        attributes);
    return minus_one_on(c_verb<reply_address>(context, port, completion, header, attributes));
}

UROCE_EXPORT ibv_ah* ibv_create_ah_from_wc(ibv_pd* pd, ibv_wc* completion, ibv_grh* header,
                                           uint8_t port) {
    FORWARD_UNLESS_OURS(pd->context, ibv_create_ah_from_wc, pd, completion, header, port);
    return c_verb<create_reply_handle>(pd, completion, header, port);
}

UROCE_EXPORT int ibv_destroy_ah(ibv_ah* ah) {
    FORWARD_UNLESS_OURS(ah->context, ibv_destroy_ah, ah);
    return c_verb<destroy_address_handle>(ah);
}

// ---- Verbs that only real devices have

UROCE_EXPORT ibv_pd* ibv_import_pd(ibv_context* context, uint32_t handle) {
    FORWARD_UNLESS_OURS(context, ibv_import_pd, context, handle);
    return unsupported<ibv_pd*>();
}

UROCE_EXPORT void ibv_unimport_pd(ibv_pd* pd) {
    FORWARD_UNLESS_OURS(pd->context, ibv_unimport_pd, pd);
}

UROCE_EXPORT ibv_mr* ibv_import_mr(ibv_pd* pd, uint32_t handle) {
    FORWARD_UNLESS_OURS(pd->context, ibv_import_mr, pd, handle);
    return unsupported<ibv_mr*>();
}

UROCE_EXPORT void ibv_unimport_mr(ibv_mr* mr) {
    FORWARD_UNLESS_OURS(mr->context, ibv_unimport_mr, mr);
}

UROCE_EXPORT ibv_dm* ibv_import_dm(ibv_context* context, uint32_t handle) {
    FORWARD_UNLESS_OURS(context, ibv_import_dm, context, handle);
    return unsupported<ibv_dm*>();
}

UROCE_EXPORT void ibv_unimport_dm(ibv_dm* dm) {
    FORWARD_UNLESS_OURS(dm->context, ibv_unimport_dm, dm);
}

UROCE_EXPORT ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* pd, uint64_t offset, size_t length, uint64_t iova,
                                       int fd, int access) {
    FORWARD_UNLESS_OURS(pd->context, ibv_reg_dmabuf_mr, pd, offset, length, iova, fd, access);
    return unsupported<ibv_mr*>();
}

UROCE_EXPORT int ibv_query_ece(ibv_qp* qp, ibv_ece* ece) {
    FORWARD_UNLESS_OURS(qp->context, ibv_query_ece, qp, ece);
    return unsupported<int>();
}

UROCE_EXPORT int ibv_set_ece(ibv_qp* qp, ibv_ece* ece) {
    FORWARD_UNLESS_OURS(qp->context, ibv_set_ece, qp, ece);
    return unsupported<int>();
}

UROCE_EXPORT int ibv_resolve_eth_l2_from_gid(ibv_context* context, ibv_ah_attr* attributes,
                                             uint8_t mac[ETHERNET_LL_SIZE], uint16_t* vlan) {
    FORWARD_UNLESS_OURS(context, ibv_resolve_eth_l2_from_gid, context, attributes, mac, vlan);
    return -unsupported<int>();
}
