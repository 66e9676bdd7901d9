#include "verbs_provider/objects/queue_pair.hpp"

#include <algorithm>
#include <bit>

#include "verbs_provider/datapath/posting.hpp"
#include "verbs_provider/objects/address_handle.hpp"
#include "verbs_provider/objects/completion_queue.hpp"
#include "verbs_provider/objects/domains.hpp"
#include "verbs_provider/objects/queries.hpp"
#include "verbs_provider/objects/shared_receive_queue.hpp"

namespace uroce::provider {
namespace {

constexpr std::uint32_t atomic_write_bit = 1U << IBV_WR_ATOMIC_WRITE;

std::uint32_t opcodes_of(ibv_context* context, abi::QpType type) {
    std::uint32_t opcodes = 0;
    for (std::uint8_t opcode = 0; opcode <= IBV_WR_ATOMIC_WRITE; ++opcode) {
        if (ours(context).link.is_iwarp() && abi::iwarp_lacks(abi::WorkOpcode{opcode})) continue;
        if (abi::supports(type, abi::WorkOpcode{opcode})) opcodes |= 1U << opcode;
    }
    return opcodes;
}

// Each bit of ibv_qp_create_send_ops_flags has its opcode's number, except the atomic write's.
std::uint64_t send_operations_of(ibv_context* context, abi::QpType type) {
    const std::uint32_t opcodes = opcodes_of(context, type);
    if ((opcodes & atomic_write_bit) == 0) return opcodes;
    return (opcodes & ~atomic_write_bit) | IBV_QP_EX_WITH_ATOMIC_WRITE;
}

abi::QpType checked_type(ibv_qp_type type) {
    require(type != IBV_QPT_RAW_PACKET && type != IBV_QPT_DRIVER, EOPNOTSUPP);
    require(type == IBV_QPT_RC || type == IBV_QPT_UC || type == IBV_QPT_UD ||
            type == IBV_QPT_XRC_SEND || type == IBV_QPT_XRC_RECV);
    return static_cast<abi::QpType>(type);
}

abi::CreateQp request_for(ibv_context* context, const ibv_qp_init_attr_ex& attributes) {
    constexpr std::uint32_t known =
        IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD | IBV_QP_INIT_ATTR_CREATE_FLAGS |
        IBV_QP_INIT_ATTR_MAX_TSO_HEADER | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    const auto has = [&](std::uint32_t bit) { return (attributes.comp_mask & bit) != 0; };
    const std::uint32_t flags = has(IBV_QP_INIT_ATTR_CREATE_FLAGS) ? attributes.create_flags : 0;
    abi::CreateQp request{.type = checked_type(attributes.qp_type),
                          .block_own_multicast = (flags & IBV_QP_CREATE_BLOCK_SELF_MCAST_LB) != 0};
    require(!has(~known) && (flags & ~IBV_QP_CREATE_BLOCK_SELF_MCAST_LB) == 0, EOPNOTSUPP);
    require(!has(IBV_QP_INIT_ATTR_MAX_TSO_HEADER) || attributes.max_tso_header == 0, EOPNOTSUPP);

    if (request.type == abi::QpType::xrc_receive) {
        require(has(IBV_QP_INIT_ATTR_XRCD) && attributes.xrcd != nullptr);
        request.domain = handle_in(context, ours(attributes.xrcd));
        return request;
    }

    require(!has(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) ||
                (attributes.send_ops_flags & ~send_operations_of(context, request.type)) == 0,
            EOPNOTSUPP);
    const ibv_qp_cap& cap = attributes.cap;
    require(has(IBV_QP_INIT_ATTR_PD) && attributes.pd != nullptr && attributes.send_cq != nullptr);
    require(cap.max_send_wr <= abi::max_qp_entries && cap.max_send_sge <= abi::max_sges &&
            cap.max_inline_data <= abi::max_inline_bytes);
    request.domain = handle_in(context, attributes.pd);
    request.send_cq = handle_in(context, attributes.send_cq);
    request.send_entries = std::max(cap.max_send_wr, 1U);
    request.send_sges = cap.max_send_sge;
    request.inline_bytes = cap.max_inline_data;
    if (request.type == abi::QpType::xrc_send) return request;

    require(attributes.recv_cq != nullptr);
    request.receive_cq = handle_in(context, attributes.recv_cq);
    request.srq = handle_in(context, attributes.srq);
    if (request.srq != 0) {
        require(!ours(attributes.srq).xrc);
        return request;
    }
    require(cap.max_recv_wr <= abi::max_qp_entries && cap.max_recv_sge <= abi::max_sges);
    request.receive_entries = std::max(cap.max_recv_wr, 1U);
    request.receive_sges = cap.max_recv_sge;
    return request;
}

std::unique_ptr<QueuePair> blank_qp(ibv_context* context, ibv_qp_type type, void* qp_context) {
    auto qp = std::make_unique<QueuePair>();
    qp->device = &ours(context);
    qp->opcodes = opcodes_of(context, static_cast<abi::QpType>(type));
    qp->qp_base.context = context;
    qp->qp_base.qp_context = qp_context;
    qp->qp_base.qp_type = type;
    return qp;
}

void join_queues(QueuePair& qp, abi::Handle handle) {
    using enum abi::QueueKind;
    const ibv_qp& base = qp.qp_base;
    const auto feed = [&](ibv_cq* cq, WorkQueue& queue, abi::QueueKind kind, std::uint32_t owner) {
        qp.device->flusher->add(handle, {cq->handle, &queue, kind, owner, base.qp_num});
        return ours(cq).feeders.use();
    };
    WorkQueueTable& table = qp.device->work_queues;
    if (qp.sends.ring) qp.sends.listing = table.add(send, base.qp_num, qp.sends);
    if (qp.receives.ring) qp.receives.listing = table.add(receive, base.qp_num, qp.receives);
    if (base.send_cq != nullptr) qp.send_cq_use = feed(base.send_cq, qp.sends, send, base.qp_num);
    if (base.srq != nullptr) {
        SharedReceiveQueue& srq = ours(base.srq);
        qp.srq_use = srq.qps.use();
        qp.receive_cq_use = feed(base.recv_cq, srq.receives, shared_receive, srq.number);
    } else if (base.recv_cq != nullptr) {
        qp.receive_cq_use = feed(base.recv_cq, qp.receives, receive, base.qp_num);
    }
}

ibv_qp* complete_qp(std::unique_ptr<QueuePair> qp, Creation<abi::CreatedQp>& created) {
    const abi::CreatedQp& reply = created.reply;
    qp->sends.adopt(qp->device->arenas, reply.send_ring, created.fds);
    qp->receives.adopt(qp->device->arenas, reply.receive_ring, created.fds);
    if (qp->sends.ring) {
        qp->sends.max_sges = abi::send_sge_room(reply.send_ring.shape);
        qp->max_inline_bytes = abi::inline_room(reply.send_ring.shape);
    }
    if (qp->receives.ring) qp->receives.max_sges = abi::receive_sge_room(reply.receive_ring.shape);
    qp->doorbell_slot = reply.doorbell_slot;
    qp->qp_base.qp_num = reply.qpn;
    qp->device->event_targets->add(reply.handle, &qp->qp_base);
    join_queues(*qp, reply.handle);
    qp->qp_base.handle = created.keep();
    return &qp.release()->qp_base;
}

ibv_qp_cap capacity_of(const QueuePair& qp) {
    return {.max_send_wr = qp.sends.ring.capacity(),
            .max_recv_wr = qp.receives.ring.capacity(),
            .max_send_sge = qp.sends.max_sges,
            .max_recv_sge = qp.receives.max_sges,
            .max_inline_data = qp.max_inline_bytes};
}

abi::QpState checked_state(const ibv_qp_state& state) {
    const auto number = std::bit_cast<std::uint32_t>(state);
    require(number <= IBV_QPS_ERR);
    return static_cast<abi::QpState>(number);
}

// Members outside the mask may be unset, and so are not sent.
abi::QpAttributes translate(Context& device, const ibv_qp_attr& given, int mask) {
    const auto with = [mask]<typename Value>(ibv_qp_attr_mask bit, Value value) {
        return (mask & bit) != 0 ? value : Value{};
    };
    abi::QpAttributes attributes{
        .qkey = with(IBV_QP_QKEY, given.qkey),
        .receive_psn = with(IBV_QP_RQ_PSN, given.rq_psn),
        .send_psn = with(IBV_QP_SQ_PSN, given.sq_psn),
        .destination_qpn = with(IBV_QP_DEST_QPN, given.dest_qp_num),
        .access = with(IBV_QP_ACCESS_FLAGS, given.qp_access_flags) &
                  ~std::uint32_t{IBV_ACCESS_OPTIONAL_RANGE},
        .path_mtu_bytes =
            mtu_bytes(with(IBV_QP_PATH_MTU, std::bit_cast<std::uint32_t>(given.path_mtu))),
        .rate_limit_kbps = with(IBV_QP_RATE_LIMIT, given.rate_limit),
        .pkey_index = with(IBV_QP_PKEY_INDEX, given.pkey_index),
        .notify_drained = with(IBV_QP_EN_SQD_ASYNC_NOTIFY, given.en_sqd_async_notify),
        .initiator_depth = with(IBV_QP_MAX_QP_RD_ATOMIC, given.max_rd_atomic),
        .responder_resources = with(IBV_QP_MAX_DEST_RD_ATOMIC, given.max_dest_rd_atomic),
        .min_rnr_timer = with(IBV_QP_MIN_RNR_TIMER, given.min_rnr_timer),
        .port = with(IBV_QP_PORT, given.port_num),
        .timeout = with(IBV_QP_TIMEOUT, given.timeout),
        .retry_count = with(IBV_QP_RETRY_CNT, given.retry_cnt),
        .rnr_retry = with(IBV_QP_RNR_RETRY, given.rnr_retry),
    };
    if ((mask & IBV_QP_STATE) != 0) attributes.state = checked_state(given.qp_state);
    if ((mask & IBV_QP_CUR_STATE) != 0)
        attributes.current_state = checked_state(given.cur_qp_state);
    if ((mask & IBV_QP_AV) != 0) attributes.path = address_vector(device, given.ah_attr);
    return attributes;
}

void discard_completions(const ibv_qp& qp) {
    ours(qp.context).mailbox.unpack();  // or a parcel could land in a buffer that is in use again
    if (qp.send_cq != nullptr) ours(qp.send_cq).discard(CompletionSource::qp(qp.qp_num));
    if (qp.recv_cq != nullptr && qp.recv_cq != qp.send_cq)
        ours(qp.recv_cq).discard(CompletionSource::qp(qp.qp_num));
}

}  // namespace

ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attributes) {
    ibv_qp_init_attr_ex extended{.qp_context = attributes->qp_context,
                                 .send_cq = attributes->send_cq,
                                 .recv_cq = attributes->recv_cq,
                                 .srq = attributes->srq,
                                 .cap = attributes->cap,
                                 .qp_type = attributes->qp_type,
                                 .sq_sig_all = attributes->sq_sig_all,
                                 .comp_mask = IBV_QP_INIT_ATTR_PD,
                                 .pd = pd};
    ibv_qp* qp = create_extended_qp(pd->context, &extended);
    attributes->cap = extended.cap;
    return qp;
}

ibv_qp* create_extended_qp(ibv_context* context, ibv_qp_init_attr_ex* attributes) {
    const abi::CreateQp request = request_for(context, *attributes);
    auto qp = blank_qp(context, attributes->qp_type, attributes->qp_context);
    // An XRC receive QP uses no PD, but keeps it too: librdmacm takes it from there for the SRQ.
    if ((attributes->comp_mask & IBV_QP_INIT_ATTR_PD) != 0) qp->qp_base.pd = attributes->pd;
    if (request.send_cq != 0) {
        Domain& domain = ours(attributes->pd);
        qp->domain_use = domain.users.use();
        if (domain.single_threaded()) {
            qp->sends.lock.disable();
            qp->receives.lock.disable();
        }
        qp->qp_base.send_cq = attributes->send_cq;
        qp->forced_flags = attributes->sq_sig_all != 0 ? abi::send_flag::signalled : 0;
        qp->extended = (attributes->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0;
        install_work_builders(*qp);
    }
    if (request.receive_cq != 0) {
        qp->qp_base.recv_cq = attributes->recv_cq;
        qp->qp_base.srq = attributes->srq;
    }
    auto created = ours(context).control.create(request);
    ibv_qp* result = complete_qp(std::move(qp), created);
    attributes->cap = capacity_of(ours(result));
    return result;
}

ibv_qp* open_qp(ibv_context* context, ibv_qp_open_attr* attributes) {
    constexpr std::uint32_t needed =
        IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;
    require((attributes->comp_mask & ~IBV_QP_OPEN_ATTR_CONTEXT) == needed);
    require(attributes->qp_type == IBV_QPT_XRC_RECV && attributes->xrcd != nullptr);
    const bool has_context = (attributes->comp_mask & IBV_QP_OPEN_ATTR_CONTEXT) != 0;
    auto qp = blank_qp(context, IBV_QPT_XRC_RECV, has_context ? attributes->qp_context : nullptr);
    qp->qp_base.state = IBV_QPS_UNKNOWN;
    auto created = ours(context).control.create(abi::OpenQp{
        .xrc_domain = handle_in(context, ours(attributes->xrcd)), .qpn = attributes->qp_num});
    return complete_qp(std::move(qp), created);
}

void modify_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
    QueuePair& pair = ours(qp);
    const abi::ModifyQp request{.qp = qp->handle,
                                .mask = static_cast<std::uint32_t>(mask),
                                .attributes = translate(*pair.device, *attributes, mask)};
    const std::lock_guard lock(pair.modification);
    const bool sets_state = (mask & IBV_QP_STATE) != 0;
    if (sets_state && attributes->qp_state == IBV_QPS_RESET) {
        {
            // Work posted after the NIC empties the rings, and before we note it, would survive.
            const std::scoped_lock no_sends(pair.sends.lock);
            const std::scoped_lock no_receives(pair.receives.lock);
            pair.device->control.call(request);
            pair.known_state() = IBV_QPS_RESET;
        }
        pair.peer = {};
        discard_completions(*qp);
        for (WorkQueue* queue : {&pair.sends, &pair.receives}) queue->polled = queue->producer;
        return;
    }
    pair.device->control.call(request);
    if (sets_state) pair.known_state() = attributes->qp_state;
    if ((mask & IBV_QP_AV) != 0) pair.peer = attributes->ah_attr;
}

void limit_qp_rate(ibv_qp* qp, ibv_qp_rate_limit_attr* limit) {
    require(limit->comp_mask == 0);
    ours(qp->context)
        .control.call(abi::ModifyQp{.qp = qp->handle,
                                    .mask = abi::qp_mask::rate_limit,
                                    .attributes = {.rate_limit_kbps = limit->rate_limit,
                                                   .max_burst_bytes = limit->max_burst_sz}});
}

void query_qp(ibv_qp* qp, ibv_qp_attr* attributes, ibv_qp_init_attr* creation) {
    QueuePair& pair = ours(qp);
    const std::lock_guard lock(pair.modification);
    const abi::QpAttributes now = pair.device->control.call(abi::QueryQp{.qp = qp->handle}).reply;
    const auto state = static_cast<ibv_qp_state>(now.state);
    pair.known_state() = state;
    *attributes = {
        .qp_state = state,
        .cur_qp_state = state,
        .path_mtu = mtu_code(now.path_mtu_bytes),
        .path_mig_state = IBV_MIG_MIGRATED,
        .qkey = now.qkey,
        .rq_psn = now.receive_psn,
        .sq_psn = now.send_psn,
        .dest_qp_num = now.destination_qpn,
        .qp_access_flags = now.access,
        .cap = capacity_of(pair),
        .ah_attr = pair.peer,
        .pkey_index = now.pkey_index,
        .en_sqd_async_notify = now.notify_drained,
        .sq_draining = now.draining,
        .max_rd_atomic = now.initiator_depth,
        .max_dest_rd_atomic = now.responder_resources,
        .min_rnr_timer = now.min_rnr_timer,
        .port_num = now.port,
        .timeout = now.timeout,
        .retry_cnt = now.retry_count,
        .rnr_retry = now.rnr_retry,
        .rate_limit = now.rate_limit_kbps,
    };
    if (creation == nullptr) return;
    *creation = {.qp_context = qp->qp_context,
                 .send_cq = qp->send_cq,
                 .recv_cq = qp->recv_cq,
                 .srq = qp->srq,
                 .cap = attributes->cap,
                 .qp_type = qp->qp_type,
                 .sq_sig_all = pair.forced_flags != 0 ? 1 : 0};
}

void change_multicast(ibv_qp* qp, const ibv_gid* group, bool attach) {
    ours(qp->context)
        .control.call(abi::ChangeMulticast{
            .qp = qp->handle, .group = std::bit_cast<Gid>(*group), .attach = attach});
}

void destroy_qp(ibv_qp* qp) {
    ours(qp->context).destroy_queue(qp->handle);
    discard_completions(*qp);
    delete &ours(qp);
}

}  // namespace uroce::provider
