#include "verbs_provider/completion_queue.hpp"

#include "verbs_provider/domains.hpp"
#include "verbs_provider/polling.hpp"

namespace uroce::provider {
namespace {

constexpr std::uint64_t readable_fields = std::uint64_t{IBV_WC_STANDARD_FLAGS} |
                                          IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
                                          IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;

void require_valid_size(std::uint32_t entries) {
    require(entries >= 1 && entries <= abi::max_cq_entries);
}

void adopt_ring(CompletionQueue& queue, const abi::Answer<abi::CreatedCq>& answer) {
    queue.memory = ours(queue.context).arenas.lease(answer.reply.ring, answer.fds);
    queue.ring = {queue.memory.get(), answer.reply.ring.shape};
    queue.cqe = static_cast<int>(queue.ring.capacity());
}

}  // namespace

std::uint32_t CompletionQueue::first_unannounced() const {
    const std::uint32_t polled = ring.header().consumer.load(std::memory_order_relaxed);
    return announced - polled <= ring.capacity() ? announced : polled;
}

void CompletionQueue::mark_announced() {
    const std::lock_guard lock(arm_lock);
    awaits_event.store(false, std::memory_order_relaxed);
    announced = first_unannounced();
    while (written(announced) != nullptr) ++announced;
}

// Written entries are ours until the consumer index passes them. Those that stay close up towards
// the newest, which frees the oldest places.
void CompletionQueue::discard(std::uint32_t qpn) {
    const std::lock_guard lock(poll_lock);
    std::uint32_t index = consumer;
    while (written(index) != nullptr) ++index;
    std::uint32_t oldest_kept = index;
    while (index != consumer) {
        const abi::Completion completion = abi::completion_at(ring, --index).completion;
        if (completion.qpn != qpn) abi::completion_at(ring, --oldest_kept).completion = completion;
    }
    consume_up_to(oldest_kept);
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
    queue->flusher = device.flusher.get();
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
    adopt_ring(*queue, created);
    queue->handle = created.reply.handle;
    device.event_targets->add(queue->handle, ibv_cq_ex_to_cq(queue.get()));
    device.flusher->add(*queue);
    created.keep();
    return queue.release();
}

void resize_cq(ibv_cq* cq, int entries) {
    const abi::ResizeCq request{.cq = cq->handle, .entries = static_cast<std::uint32_t>(entries)};
    require_valid_size(request.entries);
    require_spare_descriptor();
    CompletionQueue& queue = ours(cq);
    const std::lock_guard no_polling(queue.poll_lock);
    const std::lock_guard no_arming(queue.arm_lock);
    const Flusher::Pause no_flushing = queue.flusher->pause();
    adopt_ring(queue, ours(cq->context).control.call(request));
}

void destroy_cq(ibv_cq* cq) {
    require(ours(cq).feeders.none(), EBUSY);
    ours(cq->context).destroy_queue(cq->handle);
    delete &ours(cq);
}

}  // namespace uroce::provider
