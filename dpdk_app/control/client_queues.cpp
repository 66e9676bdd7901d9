// Completion channels, completion queues and shared receive queues.
#include "dpdk_app/control/client.hpp"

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
    cq->queue.emplace(cq->memory.ring<abi::CompletionRing>(shape), *cq, cq->channel != nullptr);
    exchange.attach(cq->memory.fd());
    return {keep(cq), cq->memory.place(shape)};
}

abi::CreatedCq Client::answer(const abi::ResizeCq& request, Exchange& exchange) {
    const auto cq = find<CqObject>(request.cq);
    const abi::RingShape shape = cq_shape(request.entries);
    RingMemory memory = arenas_.allocate(abi::CompletionRing::bytes_for(shape));
    nic_.dataplane.call([&](Engine&) {
        if (cq->queue->unpolled() > request.entries) {
            throw Error(EINVAL, "the CQ holds more completions than its new size; poll them first");
        }
        cq->queue->move_to(memory.ring<abi::CompletionRing>(shape));
    });
    cq->memory = std::move(memory);
    exchange.attach(cq->memory.fd());
    return {cq->handle, cq->memory.place(shape)};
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
    nic_.dataplane.call([&](Engine& engine) { engine.add(srq->queue); });
    exchange.attach(srq->memory.fd());
    return {keep(srq), srq->queue.number, 0, srq->memory.place(srq->shape)};
}

abi::SrqInfo Client::answer(const abi::ModifySrq& request, Exchange& exchange) {
    const auto srq = find<SrqObject>(request.srq);
    abi::RingShape shape = srq->shape;
    RingMemory memory;
    if (request.set_entries != 0) {
        shape = srq_shape(request.entries, abi::receive_sge_room(shape));
        memory = arenas_.allocate(abi::WorkRing::bytes_for(shape));
    }
    if (request.set_limit != 0) check_limit(request.limit, shape.entries, "as the SRQ's low mark");

    abi::SrqInfo info{srq->handle, srq->queue.number, 0, {}};
    nic_.dataplane.call([&](Engine&) {
        ReceiveQueue& queue = srq->queue;
        if (memory) {
            if (queue.work.occupied() > request.entries) {
                throw Error(EINVAL, "the SRQ holds more receives than its new size");
            }
            queue.move_to(memory.ring<abi::WorkRing>(shape));
        }
        if (request.set_limit != 0) queue.limit = request.limit;
        info.limit = queue.limit;
    });
    if (memory) {
        srq->memory = std::move(memory);
        srq->shape = shape;
        info.ring = srq->memory.place(shape);
        exchange.attach(srq->memory.fd());
    }
    return info;
}

}  // namespace uroce
