#include "verbs_provider/datapath/polling.hpp"

#include <chrono>

#include "verbs_provider/datapath/waiting.hpp"
#include "verbs_provider/objects/completion_queue.hpp"

namespace uroce::provider {
namespace {

// Calls `look`, which returns how many completions it found, and waits a little if that is none.
template <typename Look>
int poll_and_give_way(CompletionQueue& queue, Look&& look) {
    int found = look();
    if (found == 0 && queue.flusher->may_be_due()) [[unlikely]] {
        queue.flusher->fill(queue.handle);
        found = look();
    }
    // Completions may come during the wait. If this poll missed them, libfabric could next hear of
    // a disconnect, and destroy the QP with its last completions unseen.
    if (found == 0 && wait_if_idle(queue)) found = look();
    if (found != 0) {
        note_completions();
        queue.mailbox->unpack();
    }
    return found;
}

// Hands up to `room` completions to `deliver`. Each entry goes back to the NIC before its work
// queue's slot is freed, or another thread's next request could find the CQ still full.
template <typename Deliver>
int take(CompletionQueue& queue, int room, Deliver&& deliver) {
    int taken = 0;
    for (; taken < room && !queue.set_aside.empty(); ++taken) [[unlikely]] {
            const SetAside::Entry entry = queue.set_aside.take_oldest();
            deliver(entry.completion, taken);
            queue.free_slot(entry.release);
        }
    while (taken < room) {
        const abi::CompletionEntry* entry = queue.written(queue.consumer);
        if (entry == nullptr) break;
        deliver(entry->completion, taken++);
        const abi::Release release = entry->release;
        queue.consume();
        queue.free_slot(release);
    }
    return taken;
}

// RoCE carries no service level. In its place mlx5 reports the kind of a datagram's headers, and
// UCX 1.13 drops every IPv4 datagram of a NIC that does not.
std::uint8_t service_level_of(const abi::Completion& completion) {
    return static_cast<std::uint8_t>(completion.network_header);
}

int advance(CompletionQueue& queue) {
    return take(queue, 1, [&](const abi::Completion& completion, int /*position*/) {
        queue.current = completion;
        queue.wr_id = completion.id;
        queue.status = static_cast<ibv_wc_status>(completion.status);
    });
}

int start_poll(ibv_cq_ex* cq, ibv_poll_cq_attr* attributes) {
    if (attributes != nullptr && attributes->comp_mask != 0) return EINVAL;
    CompletionQueue& queue = ours(cq);
    const auto look = [&] {
        queue.poll_lock.lock();
        const int found = advance(queue);
        if (found != 0) {
            queue.poller.store(::pthread_self(), std::memory_order_relaxed);
        } else {
            queue.poll_lock.unlock();
        }
        return found;
    };
    return poll_and_give_way(queue, look) != 0 ? 0 : ENOENT;
}

int next_poll(ibv_cq_ex* cq) {
    return poll_and_give_way(ours(cq), [&] { return advance(ours(cq)); }) != 0 ? 0 : ENOENT;
}

void end_poll(ibv_cq_ex* cq) {
    CompletionQueue& queue = ours(cq);
    // Some programs call this after a failed start too, when the lock may be another thread's.
    if (queue.poller.load(std::memory_order_relaxed) != ::pthread_self()) return;
    queue.poller.store({}, std::memory_order_relaxed);
    queue.poll_lock.unlock();
}

template <typename Result, auto field>
Result read_field(ibv_cq_ex* cq) {
    return static_cast<Result>(ours(cq).current.*field);
}

template <typename Result>
Result read_zero(ibv_cq_ex* /*cq*/) {
    return 0;
}

std::int64_t nanoseconds_on(clockid_t clock) {
    timespec now{};
    ::clock_gettime(clock, &now);
    return now.tv_sec * std::nano::den + now.tv_nsec;
}

// The coarse clocks tick together, so their difference is exact, and changes only when the wall
// clock is set. The fine ones cannot be read at one moment, and their difference would jitter.
std::uint64_t read_wallclock(ibv_cq_ex* cq) {
    for (;;) {
        const std::int64_t monotonic = nanoseconds_on(CLOCK_MONOTONIC_COARSE);
        const std::int64_t wall = nanoseconds_on(CLOCK_REALTIME_COARSE);
        if (nanoseconds_on(CLOCK_MONOTONIC_COARSE) != monotonic) continue;
        return ours(cq).current.timestamp_ns + (wall - monotonic);
    }
}

}  // namespace

int poll_cq(ibv_cq* cq, int room, ibv_wc* completions) {
    CompletionQueue& queue = ours(cq);
    const auto deliver = [&](const abi::Completion& completion, int position) {
        ibv_wc& out = completions[position];
        out.wr_id = completion.id;
        out.status = static_cast<ibv_wc_status>(completion.status);
        out.opcode = static_cast<ibv_wc_opcode>(completion.opcode);
        out.vendor_err = 0;
        out.byte_len = completion.length;
        out.imm_data = completion.immediate;
        out.qp_num = completion.qpn;
        out.src_qp = completion.source_qpn;
        out.wc_flags = completion.flags;
        out.pkey_index = 0;
        out.slid = queue.lid;
        out.sl = service_level_of(completion);
        out.dlid_path_bits = 0;
    };
    return poll_and_give_way(queue, [&] {
        const std::lock_guard lock(queue.poll_lock);
        return take(queue, room, deliver);
    });
}

int request_notification(ibv_cq* cq, int solicited_only) {
    CompletionQueue& queue = ours(cq);
    if (queue.flusher->may_be_due()) queue.flusher->fill(queue.handle);
    // UCX sleeps without polling again, since mlx5 also reports what came before the request.
    if (queue.arm(solicited_only != 0 ? abi::Arm::solicited : abi::Arm::any)) {
        attempt([&] { ours(cq->context).control.try_call(abi::RaiseCqEvent{cq->handle}); });
    }
    return 0;
}

void install_extended_polling(ibv_cq_ex& cq) {
    using abi::Completion;
    cq.start_poll = start_poll;
    cq.next_poll = next_poll;
    cq.end_poll = end_poll;
    cq.read_opcode = read_field<ibv_wc_opcode, &Completion::opcode>;
    cq.read_vendor_err = read_zero<std::uint32_t>;
    cq.read_byte_len = read_field<std::uint32_t, &Completion::length>;
    cq.read_imm_data = read_field<__be32, &Completion::immediate>;
    cq.read_qp_num = read_field<std::uint32_t, &Completion::qpn>;
    cq.read_src_qp = read_field<std::uint32_t, &Completion::source_qpn>;
    cq.read_wc_flags = read_field<unsigned, &Completion::flags>;
    cq.read_slid = [](ibv_cq_ex* polled) -> std::uint32_t { return ours(polled).lid; };
    cq.read_sl = [](ibv_cq_ex* polled) { return service_level_of(ours(polled).current); };
    cq.read_dlid_path_bits = read_zero<std::uint8_t>;
    cq.read_completion_ts = read_field<std::uint64_t, &Completion::timestamp_ns>;
    cq.read_completion_wallclock_ns = read_wallclock;
}

}  // namespace uroce::provider
