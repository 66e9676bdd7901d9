// Completion channels, completion queues and shared receive queues.
#include "dpdk_app/clients/client.hpp"

namespace uroce {
namespace {

abi::RingShape cq_shape(std::uint32_t entries) {
    if (entries == 0) throw Error(EINVAL, "a CQ needs at least one entry");
    check_limit(entries, abi::max_cq_entries, "CQ entries");
    return abi::completion_ring_shape(entries);
}

abi::RingShape srq_shape(std::uint32_t entries, std::uint32_t sges) {
    if (entries == 0) throw Error(EINVAL, "an SRQ needs at least one entry");
    check_limit(entries, abi::max_srq_entries, "SRQ entries");
    check_limit(sges, abi::max_sges, "scatter entries");
    return abi::receive_ring_shape(entries, sges);
}

ReservedRing take(ReservedRing& reserved) {
    if (!reserved.memory) throw Error(EINVAL);
    return std::exchange(reserved, {});
}

}  // namespace

abi::Created Client::answer(const abi::CreateChannel& /*request*/, Exchange& exchange) {
    UniqueFd reader;
    const auto channel = make<ChannelObject>(nic_.loop, reader);
    exchange.attach(std::move(reader));
    return {keep(channel)};
}

abi::CreatedCq Client::answer(const abi::CreateCq& request, Exchange& exchange) {
    const abi::RingShape shape = cq_shape(request.entries);
    const auto cq = make<CqObject>();
    if (request.channel != 0) cq->channel = find<ChannelObject>(request.channel);
    cq->memory = arenas_.allocate(abi::CompletionRing::bytes_for(shape));
    cq->queue.emplace(cq->memory.ring<abi::CompletionRing>(shape), *cq, cq->channel != nullptr,
                      &mailbox_);
    exchange.attach(cq->memory.fd());
    return {.handle = keep(cq), .ring = cq->memory.place(shape)};
}

abi::RingPlace Client::answer(const abi::ReserveRing& request, Exchange& exchange) {
    const auto reserve = [&](ReservedRing& reserved, abi::RingShape shape, std::size_t bytes) {
        reserved = {arenas_.allocate(bytes), shape, request.entries};
        exchange.attach(reserved.memory.fd());
        return reserved.memory.place(shape);
    };
    if (const auto cq = std::dynamic_pointer_cast<CqObject>(find<Object>(request.queue))) {
        const abi::RingShape shape = cq_shape(request.entries);
        return reserve(cq->reserved, shape, abi::CompletionRing::bytes_for(shape));
    }
    const auto srq = find<SrqObject>(request.queue);
    const abi::RingShape shape = srq_shape(request.entries, abi::receive_sge_room(srq->shape));
    return reserve(srq->reserved, shape, abi::WorkRing::bytes_for(shape));
}

abi::Nothing Client::answer(const abi::ResizeCq& request, Exchange& /*exchange*/) {
    const auto cq = find<CqObject>(request.cq);
    ReservedRing next = take(cq->reserved);
    nic_.cores.call(nic_.cores.all(), [&] {
        if (cq->queue->unpolled() > next.entries) {
            throw Error(EINVAL, "the CQ holds more completions than its new size; poll them first");
        }
        const auto ring = next.memory.ring<abi::CompletionRing>(next.shape);
        cq->queue->move_to(ring);
        ring.header().moved_in = 1;
    });
    cq->memory = std::move(next.memory);
    return {};
}

abi::Nothing Client::answer(const abi::RaiseCqEvent& request, Exchange& /*exchange*/) {
    find<CqObject>(request.cq)->queue->notify_of_earlier_entry();
    return {};
}

abi::SrqInfo Client::answer(const abi::CreateSrq& request, Exchange& exchange) {
    const auto srq = make<SrqObject>();
    const auto pd = find<PdObject>(request.pd);
    srq->shape = srq_shape(request.entries, request.sges);
    srq->memory = arenas_.allocate(abi::WorkRing::bytes_for(srq->shape));
    srq->queue.work = WorkQueue(srq->memory.ring<abi::WorkRing>(srq->shape));
    srq->queue.pd = pd->domain;
    srq->queue.observer = srq.get();
    srq->uses = {pd};
    if (request.xrc_domain != 0) {
        const auto domain = find<XrcDomainObject>(request.xrc_domain);
        const auto cq = find<CqObject>(request.cq);
        srq->queue.xrc_domain = domain->shared->domain;
        srq->queue.xrc_cq = &*cq->queue;
        srq->uses = {pd, domain, cq};
    }
    nic_.cores.registry().add(srq->queue);
    nic_.cores.await_turns();
    exchange.attach(srq->memory.fd());
    return {
        .handle = keep(srq), .number = srq->queue.number, .ring = srq->memory.place(srq->shape)};
}

abi::SrqInfo Client::answer(const abi::ModifySrq& request, Exchange& /*exchange*/) {
    const auto srq = find<SrqObject>(request.srq);
    ReservedRing next = request.resize != 0 ? take(srq->reserved) : ReservedRing{{}, srq->shape};
    if (request.set_limit != 0) {
        check_limit(request.limit, next.shape.entries, "as the SRQ's low mark");
    }

    abi::SrqInfo info{srq->handle, srq->queue.number};
    nic_.cores.call(nic_.cores.all(), [&] {
        ReceiveQueue& queue = srq->queue;
        if (next.memory) {
            if (queue.work.occupied() > next.entries) {
                throw Error(EINVAL, "the SRQ holds more receives than its new size");
            }
            const auto ring = next.memory.ring<abi::WorkRing>(next.shape);
            queue.move_to(ring);
            ring.header().moved_in = 1;
        }
        if (request.set_limit != 0) queue.limit = request.limit;
        info.limit = queue.limit;
    });
    if (next.memory) srq->memory = std::move(next.memory);
    srq->shape = next.shape;
    return info;
}

}  // namespace uroce
