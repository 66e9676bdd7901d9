#include "verbs_provider/objects/shared_receive_queue.hpp"

#include "verbs_provider/objects/completion_queue.hpp"
#include "verbs_provider/objects/domains.hpp"

namespace uroce::provider {
namespace {

void require_valid_size(std::uint32_t entries) {
    require(entries >= 1 && entries <= abi::max_srq_entries);
}

void report_room(const WorkQueue& receives, ibv_srq_attr& attributes) {
    attributes.max_wr = receives.ring.capacity();
    attributes.max_sge = receives.max_sges;
}

}  // namespace

ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* attributes) {
    ibv_srq_init_attr_ex extended{.srq_context = attributes->srq_context,
                                  .attr = attributes->attr,
                                  .comp_mask = IBV_SRQ_INIT_ATTR_PD,
                                  .pd = pd};
    ibv_srq* srq = create_extended_srq(pd->context, &extended);
    attributes->attr = extended.attr;
    return srq;
}

ibv_srq* create_extended_srq(ibv_context* context, ibv_srq_init_attr_ex* attributes) {
    const auto has = [&](std::uint32_t bit) { return (attributes->comp_mask & bit) != 0; };
    const ibv_srq_type type = has(IBV_SRQ_INIT_ATTR_TYPE) ? attributes->srq_type : IBV_SRQT_BASIC;
    require(attributes->comp_mask < IBV_SRQ_INIT_ATTR_RESERVED);
    require(type == IBV_SRQT_BASIC || type == IBV_SRQT_XRC, EOPNOTSUPP);
    require(has(IBV_SRQ_INIT_ATTR_PD) && attributes->pd != nullptr);
    require_valid_size(attributes->attr.max_wr);
    require(attributes->attr.max_sge <= abi::max_sges);

    abi::CreateSrq request{.pd = handle_in(context, attributes->pd),
                           .entries = attributes->attr.max_wr,
                           .sges = attributes->attr.max_sge};
    if (type == IBV_SRQT_XRC) {
        require(has(IBV_SRQ_INIT_ATTR_XRCD) && has(IBV_SRQ_INIT_ATTR_CQ));
        request.xrc_domain = handle_in(context, ours(attributes->xrcd));
        request.cq = handle_in(context, attributes->cq);
        require(request.xrc_domain != 0 && request.cq != 0);
    }

    Context& device = ours(context);
    auto queue = std::make_unique<SharedReceiveQueue>();
    auto created = device.control.create(request);
    queue->context = context;
    queue->srq_context = attributes->srq_context;
    queue->pd = attributes->pd;
    queue->xrc = type == IBV_SRQT_XRC;
    queue->number = created.reply.number;
    queue->domain_use = ours(queue->pd).users.use();
    queue->receives.adopt(device.arenas, created.reply.ring, created.fds);
    queue->receives.shared = true;
    queue->receives.listing =
        device.work_queues.add(abi::QueueKind::shared_receive, queue->number, queue->receives);
    queue->receives.max_sges = abi::receive_sge_room(created.reply.ring.shape);
    if (ours(queue->pd).single_threaded()) queue->receives.lock.disable();
    device.event_targets->add(created.reply.handle, static_cast<ibv_srq*>(queue.get()));
    if (queue->xrc) {
        queue->cq = attributes->cq;
        queue->cq_use = ours(attributes->cq).feeders.use();
        device.flusher->add(created.reply.handle, {request.cq, &queue->receives,
                                                   abi::QueueKind::shared_receive, queue->number});
    }
    queue->handle = created.keep();
    report_room(queue->receives, attributes->attr);
    return queue.release();
}

void modify_srq(ibv_srq* srq, ibv_srq_attr* attributes, int mask) {
    require((mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT)) == 0);
    Context& device = ours(srq->context);
    const abi::ModifySrq request{.srq = srq->handle,
                                 .resize = (mask & IBV_SRQ_MAX_WR) != 0,
                                 .set_limit = (mask & IBV_SRQ_LIMIT) != 0,
                                 .limit = (mask & IBV_SRQ_LIMIT) != 0 ? attributes->srq_limit : 0};
    if (!request.resize) {
        device.control.call(request);
        return;
    }
    require_valid_size(attributes->max_wr);
    WorkQueue& receives = ours(srq).receives;
    const std::lock_guard no_posting(receives.lock);
    if (receives.producer - receives.first_in_use() > attributes->max_wr) {
        fail(EINVAL,
             "the SRQ holds more receives than its new size, counting those not yet polled");
    }
    device.resize_queue<abi::WorkRing>({srq->handle, attributes->max_wr}, request,
                                       [&](RingArenas::Lease memory, const abi::WorkRing& ring) {
                                           receives.memory = std::move(memory);
                                           receives.ring = ring;
                                           receives.room_end = receives.producer;
                                       });
    attributes->max_wr = receives.ring.capacity();
}

void query_srq(ibv_srq* srq, ibv_srq_attr* attributes) {
    attributes->srq_limit =
        ours(srq->context).control.call(abi::ModifySrq{.srq = srq->handle}).reply.limit;
    WorkQueue& receives = ours(srq).receives;
    const std::lock_guard no_resizing(receives.lock);
    report_room(receives, *attributes);
}

void get_srq_number(ibv_srq* srq, std::uint32_t* number) {
    require(ours(srq).xrc);
    *number = ours(srq).number;
}

void destroy_srq(ibv_srq* srq) {
    require(ours(srq).qps.none(), EBUSY);
    ours(srq->context).destroy_queue(srq->handle);
    if (ours(srq).xrc) ours(ours(srq).cq).discard(CompletionSource::srq(ours(srq).number));
    delete &ours(srq);
}

}  // namespace uroce::provider
