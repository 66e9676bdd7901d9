#include "verbs_provider/datapath/memcheck.hpp"

#include <valgrind/memcheck.h>

#include "verbs_provider/datapath/posting.hpp"
#include "verbs_provider/objects/queue_pair.hpp"
#include "verbs_provider/objects/regions.hpp"

namespace uroce::provider {
namespace {

// Freed memory, and the gaps between blocks, stay out of bounds.
void mark(const Region& region, std::uint64_t offset, std::uint64_t length) {
    VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(reinterpret_cast<std::uintptr_t>(region.addr) + offset,
                                             length);
}

// The NIC writes nothing for a bad key or range.
void mark_buffer(Context& device, const abi::Sge& buffer) {
    const std::lock_guard lock(device.regions_mutex);
    const auto found = device.regions.find(buffer.key);
    if (found == device.regions.end()) return;
    const Region& region = *found->second;
    const std::uint64_t offset = buffer.address - region.iova;
    if (offset <= region.length && buffer.length <= region.length - offset)
        mark(region, offset, buffer.length);
}

void mark_buffers(ibv_context* context, const ibv_sge* buffers, int count) {
    if (static_cast<unsigned>(count) > abi::max_sges) return;
    for (const ibv_sge& buffer : std::span(buffers, count))
        mark_buffer(ours(context), {buffer.addr, buffer.length, buffer.lkey});
}

bool brings_bytes(abi::WorkOpcode opcode) {
    return opcode == abi::WorkOpcode::read || abi::is_atomic(opcode);
}

int mark_and_post_send(ibv_qp* qp, ibv_send_wr* first, ibv_send_wr** refused) {
    for (const ibv_send_wr* request = first; request != nullptr; request = request->next) {
        if (brings_bytes(static_cast<abi::WorkOpcode>(request->opcode)))
            mark_buffers(qp->context, request->sg_list, request->num_sge);
    }
    return post_send(qp, first, refused);
}

template <auto post, typename Queue>
int mark_and_post_receive(Queue* queue, ibv_recv_wr* first, ibv_recv_wr** refused) {
    for (const ibv_recv_wr* request = first; request != nullptr; request = request->next)
        mark_buffers(queue->context, request->sg_list, request->num_sge);
    return post(queue, first, refused);
}

int mark_and_complete_batch(ibv_qp_ex* qp) {
    const QueuePair& pair = ours(qp);
    for (std::uint32_t index = pair.sends.producer; index != pair.batch.end; ++index) {
        const auto* entry = reinterpret_cast<const abi::SendEntry*>(pair.sends.ring.entry(index));
        if (!brings_bytes(entry->opcode)) continue;
        for (const auto& buffer :
             std::span(reinterpret_cast<const abi::Sge*>(entry + 1), entry->count))
            mark_buffer(*pair.device, buffer);
    }
    return complete_batch(qp);
}

}  // namespace

void show_posts_to_memcheck(ibv_context_ops& verbs) {
    if (RUNNING_ON_VALGRIND == 0) return;
    verbs.post_send = mark_and_post_send;
    verbs.post_recv = mark_and_post_receive<post_receive>;
    verbs.post_srq_recv = mark_and_post_receive<post_shared_receive>;
}

void show_posts_to_memcheck(ibv_qp_ex& verbs) {
    if (RUNNING_ON_VALGRIND != 0) verbs.wr_complete = mark_and_complete_batch;
}

void show_to_memcheck(const Region& region) {
    namespace access = abi::access;
    constexpr std::uint32_t writable_window = access::bind_window | access::local_write;
    const bool peers_may_write =
        (region.access & (access::remote_write | access::remote_atomic)) != 0 ||
        (region.access & writable_window) == writable_window;
    // To mark the whole address space would leave memcheck nothing to find.
    if (peers_may_write && region.addr != nullptr) mark(region, 0, region.length);
}

}  // namespace uroce::provider
