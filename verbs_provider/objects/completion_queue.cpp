#include "verbs_provider/objects/completion_queue.hpp"

#include "verbs_provider/datapath/polling.hpp"
#include "verbs_provider/objects/domains.hpp"

namespace uroce::provider {
namespace {

constexpr std::uint64_t readable_fields = std::uint64_t{IBV_WC_STANDARD_FLAGS} |
                                          IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
                                          IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;

void require_valid_size(std::uint32_t entries) {
    require(entries >= 1 && entries <= abi::max_cq_entries);
}

void adopt_ring(CompletionQueue& queue, RingArenas::Lease memory, abi::RingShape shape) {
    queue.ring = {memory.get(), shape};
    queue.memory = std::move(memory);
    queue.cqe = static_cast<int>(shape.entries);
}

}  // namespace

std::uint32_t CompletionQueue::first_unannounced() const {
    const std::uint32_t polled = ring.header().consumer.load(std::memory_order_relaxed);
    return announced - polled <= ring.capacity() ? announced : polled;
}

bool CompletionQueue::has_unannounced(abi::Arm kind) const {
    for (std::uint32_t index = first_unannounced(); written(index) != nullptr; ++index) {
        if (raises_event(abi::completion_at(ring, index).completion, kind)) return true;
    }
    return set_aside.has_unannounced(kind);
}

bool CompletionQueue::arm(abi::Arm kind) {
    const std::lock_guard lock(arm_lock);
    awaits_event.store(true, std::memory_order_relaxed);
    std::atomic<abi::Arm>& armed = ring.header().arm;
    // A request for any completion outranks one for a solicited completion.
    abi::Arm before = abi::Arm::none;
    while (before < kind && !armed.compare_exchange_weak(before, kind)) {
    }
    if (before == abi::Arm::none) ++events_to_come;
    // Either the NIC sees the request, or we see the completion.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    // An earlier event that is still unread will stand for all the completions that are here.
    return channel != nullptr && events_to_come == 1 && has_unannounced(kind);
}

void CompletionQueue::mark_announced() {
    const std::lock_guard lock(arm_lock);
    awaits_event.store(false, std::memory_order_relaxed);
    if (events_to_come != 0) --events_to_come;
    set_aside.mark_announced();
    announced = first_unannounced();
    while (written(announced) != nullptr) ++announced;
}

// The ring's entries are set aside, since closing gaps in it would cost a pass for each QP.
void CompletionQueue::discard(CompletionSource source) {
    const std::lock_guard no_polling(poll_lock);
    const std::lock_guard no_arming(arm_lock);
    const std::uint32_t unannounced = first_unannounced();
    for (bool is_announced = true; const abi::CompletionEntry* entry = written(consumer);) {
        is_announced &= consumer != unannounced;
        set_aside.add({entry->completion, entry->release}, is_announced);
        consume();
    }
    while (const auto removed = set_aside.take_one_of(source)) free_slot(removed->release);
}

ibv_cq* create_cq(ibv_context* context, int entries, void* cq_context, ibv_comp_channel* channel,
                  int vector) {
    ibv_cq_init_attr_ex attributes{.cqe = static_cast<std::uint32_t>(entries),
                                   .cq_context = cq_context,
                                   .channel = channel,
                                   .comp_vector = static_cast<std::uint32_t>(vector)};
    return ibv_cq_ex_to_cq(create_extended_cq(context, &attributes));
}

ibv_cq_ex* create_extended_cq(ibv_context* context, ibv_cq_init_attr_ex* attributes) {
    const std::uint32_t mask = attributes->comp_mask;
    const std::uint32_t flags = (mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ? attributes->flags : 0;
    require_valid_size(attributes->cqe);
    require(attributes->comp_vector < static_cast<std::uint32_t>(context->num_comp_vectors));
    require((mask & ~(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD)) == 0);
    require((flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED) == 0, EOPNOTSUPP);
    require((attributes->wc_flags & ~readable_fields) == 0, EOPNOTSUPP);

    Context& device = ours(context);
    auto queue = std::make_unique<CompletionQueue>();
    queue->context = context;
    queue->channel = attributes->channel;
    queue->cq_context = attributes->cq_context;
    queue->lid = device.link.lid;
    queue->doorbell_page = &device.doorbell_page();
    queue->work_queues = &device.work_queues;
    queue->flusher = device.flusher.get();
    queue->mailbox = &device.mailbox;
    install_extended_polling(*queue);

    bool single_threaded = (flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED) != 0;
    if ((mask & IBV_CQ_INIT_ATTR_MASK_PD) != 0) {
        require(handle_in(context, attributes->parent_domain) != 0);
        Domain& domain = ours(attributes->parent_domain);
        queue->domain_use = domain.users.use();
        single_threaded |= domain.single_threaded();
    }
    if (single_threaded) queue->poll_lock.disable();

    Channel* channel = ours(attributes->channel);
    auto created = device.control.create(
        abi::CreateCq{.entries = attributes->cqe, .channel = handle_in(context, channel)});
    if (channel != nullptr) queue->channel_use = channel->cqs.use();
    adopt_ring(*queue, device.arenas.lease(created.reply.ring, created.fds),
               created.reply.ring.shape);
    queue->handle = created.reply.handle;
    device.event_targets->add(queue->handle, ibv_cq_ex_to_cq(queue.get()));
    device.flusher->add(*queue);
    created.keep();
    return queue.release();
}

void resize_cq(ibv_cq* cq, int entries) {
    const auto size = static_cast<std::uint32_t>(entries);
    require_valid_size(size);
    CompletionQueue& queue = ours(cq);
    const std::lock_guard no_polling(queue.poll_lock);
    const std::lock_guard no_arming(queue.arm_lock);
    ours(cq->context)
        .resize_queue<abi::CompletionRing>(
            {cq->handle, size}, abi::ResizeCq{cq->handle},
            [&](RingArenas::Lease memory, const abi::CompletionRing& ring) {
                adopt_ring(queue, std::move(memory), ring.shape());
            });
}

void destroy_cq(ibv_cq* cq) {
    require(ours(cq).feeders.none(), EBUSY);
    ours(cq->context).destroy_queue(cq->handle);
    delete &ours(cq);
}

}  // namespace uroce::provider
