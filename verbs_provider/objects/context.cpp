#include "verbs_provider/objects/context.hpp"

#include <sys/prctl.h>

#include <array>

#include "verbs_provider/attach/journal.hpp"
#include "verbs_provider/datapath/memcheck.hpp"
#include "verbs_provider/datapath/polling.hpp"
#include "verbs_provider/datapath/posting.hpp"
#include "verbs_provider/link/own_pidfd.hpp"
#include "verbs_provider/memory/address_space.hpp"
#include "verbs_provider/objects/completion_queue.hpp"
#include "verbs_provider/objects/device_memory.hpp"
#include "verbs_provider/objects/domains.hpp"
#include "verbs_provider/objects/queries.hpp"
#include "verbs_provider/objects/queue_pair.hpp"
#include "verbs_provider/objects/regions.hpp"
#include "verbs_provider/objects/shared_receive_queue.hpp"
#include "verbs_provider/objects/windows.hpp"

namespace uroce::provider {
namespace {

// The verbs that <infiniband/verbs.h> calls inline. It answers EOPNOTSUPP for those left null.
void install_inline_verbs(verbs_context& verbs) {
    ibv_context_ops& ops = verbs.context.ops;
    ops.poll_cq = poll_cq;
    ops.req_notify_cq = request_notification;
    ops.post_send = post_send;
    ops.post_recv = post_receive;
    ops.post_srq_recv = post_shared_receive;
    ops.alloc_mw = c_verb<allocate_window>;
    ops.bind_mw = bind_window;
    ops.dealloc_mw = c_verb<deallocate_window>;
    show_posts_to_memcheck(ops);

    verbs.query_port = c_verb<query_port>;
    verbs.query_device_ex = c_verb<query_device>;
    verbs.query_rt_values = c_verb<query_clock>;
    verbs.alloc_td = c_verb<allocate_thread_domain>;
    verbs.dealloc_td = c_verb<deallocate_thread_domain>;
    verbs.alloc_parent_domain = c_verb<allocate_parent_domain>;
    verbs.open_xrcd = c_verb<open_xrc_domain>;
    verbs.close_xrcd = c_verb<close_xrc_domain>;
    verbs.advise_mr = c_verb<advise_regions>;
    verbs.alloc_dm = c_verb<allocate_device_memory>;
    verbs.free_dm = c_verb<free_device_memory>;
    verbs.reg_dm_mr = c_verb<register_device_memory>;
    verbs.create_cq_ex = c_verb<create_extended_cq>;
    verbs.create_srq_ex = c_verb<create_extended_srq>;
    verbs.get_srq_num = c_verb<get_srq_number>;
    verbs.create_qp_ex = c_verb<create_extended_qp>;
    verbs.open_qp = c_verb<open_qp>;
    verbs.modify_qp_rate_limit = c_verb<limit_qp_rate>;
    verbs.sz = sizeof verbs;
    verbs.context.abi_compat = __VERBS_ABI_IS_EXTENDED;
}

}  // namespace

Context::Context(Device& device) : verbs_context{}, control(device) {
    const UniqueFd process =
        require_open(open_own_pidfd(), "a pidfd (Linux 5.3 or later has them)");
    const MemoryFiles files = open_memory_files();
    const UniqueFd nics_end = lifeline.take_nics_end();
    auto opened = control.call(abi::OpenDevice{}, std::array{process.get(), files.memory.get(),
                                                             nics_end.get(), files.maps.get()});
    require(opened.fds.size() >= 4, EPROTO);
    flusher = std::make_shared<Flusher>(opened.fds.back().get(), control.socket());
    opened.fds.pop_back();
    link = opened.reply;
    async_events = std::move(opened.fds[0]);
    wake_ups.assign(std::move_iterator(opened.fds.begin() + 2),
                    std::move_iterator(opened.fds.end()));
    const std::size_t mailbox_at = abi::mailbox_offset(wake_ups.size());
    doorbell_memory = Mapping::shared(opened.fds[1].get(), mailbox_at + sizeof(abi::Mailbox));
    require(static_cast<bool>(doorbell_memory), ENOMEM);
    mailbox = {*reinterpret_cast<abi::Mailbox*>(doorbell_memory.data() + mailbox_at), plain_regions,
               *flusher};

    // This lets the NIC use process_vm_readv under Yama. Failing that, it uses /proc/self/mem.
    ::prctl(PR_SET_PTRACER, static_cast<unsigned long>(link.pid), 0UL, 0UL, 0UL);

    context.device = &device;
    context.cmd_fd = control.socket();
    context.async_fd = async_events.get();
    context.num_comp_vectors = 1;
    install_inline_verbs(*this);
}

void Context::destroy_queue(abi::Handle handle) {
    event_targets->remove(handle, [&] {
        const Flusher::Pause paused = flusher->pause();
        control.destroy(handle);
        flusher->remove(paused, handle);
    });
}

ibv_context* open_device(ibv_device* device) {
    note(Step::asked_for, device->name);
    ibv_context* opened = &(new Context(ours(device)))->context;
    note(Step::opened, device->name);
    return opened;
}

void close_device(ibv_context* context) {
    const std::unique_ptr<Context> closing(&ours(context));
    // In a forked child, the flusher's lock may belong to a thread that is not there.
    if (!closing->control.opened_here()) return;
    closing->flusher->retire();
    if (closing->regions.empty()) return;
    // Regions that the program left registered stay watched until the NIC has let go of them.
    closing->control.hang_up();
    for (const auto& [key, region] : closing->regions) region->watch.reset();
}

}  // namespace uroce::provider
