#include "verbs_provider/datapath/posting.hpp"

#include <cstring>
#include <span>

#include "verbs_provider/datapath/carrying.hpp"
#include "verbs_provider/datapath/memcheck.hpp"
#include "verbs_provider/objects/address_handle.hpp"
#include "verbs_provider/objects/queue_pair.hpp"
#include "verbs_provider/objects/shared_receive_queue.hpp"

namespace uroce::provider {
namespace {

using abi::SendEntry;
using abi::WorkOpcode;

constexpr std::size_t atomic_bytes = 8;

// ---- The parts of an entry. Those that can refuse return an errno, or 0.

// Lists are short, and for them a loop beats a call to memcpy.
void copy_sges(void* destination, const ibv_sge* sges, std::size_t count) {
    auto* out = static_cast<abi::Sge*>(destination);
    for (std::size_t at = 0; at != count; ++at) {
        out[at] = {sges[at].addr, sges[at].length, sges[at].lkey};
    }
}

// A QP that was not ready when last seen may since have failed, and then its work is flushed. Under
// iWARP it may have been connected.
[[gnu::noinline]] bool moved_meanwhile(QueuePair& qp, ibv_qp_state known) {
    abi::QpState state{};
    attempt([&] { state = qp.device->control.call(abi::QueryQp{qp.qp_base.handle}).reply.state; });
    if (state == abi::QpState::rts) qp.known_state().compare_exchange_strong(known, IBV_QPS_RTS);
    return state >= abi::QpState::rts;
}

bool accepts_sends(QueuePair& qp) {
    const ibv_qp_state known = qp.known_state().load(std::memory_order_relaxed);
    return known >= IBV_QPS_RTS || moved_meanwhile(qp, known);
}

[[gnu::noinline]] int refuse_opcode(const QueuePair& qp, std::uint32_t opcode) {
    if (qp.device->link.is_iwarp() && opcode <= IBV_WR_ATOMIC_WRITE &&
        abi::iwarp_lacks(static_cast<WorkOpcode>(opcode))) {
        report("iWARP has no atomic write, and only its WRITEs can carry immediate data");
    }
    return EINVAL;
}

int admit(QueuePair& qp, std::uint32_t index, std::uint32_t opcode) {
    if (opcode > IBV_WR_ATOMIC_WRITE || (qp.opcodes >> opcode & 1) == 0)
        return refuse_opcode(qp, opcode);
    return qp.sends.has_room_at(index) ? 0 : ENOMEM;
}

SendEntry& start_entry(QueuePair& qp, std::uint32_t index, std::uint64_t id, WorkOpcode opcode,
                       unsigned flags, std::uint32_t immediate) {
    constexpr unsigned passed_on = IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED;
    auto& entry = *reinterpret_cast<SendEntry*>(qp.sends.ring.entry(index));
    entry.id = id;
    entry.opcode = opcode;
    entry.flags = static_cast<std::uint8_t>((flags & passed_on) | qp.forced_flags);
    entry.count = 0;
    entry.immediate = immediate;
    entry.remote = {};
    return entry;
}

int set_sges(const QueuePair& qp, SendEntry& entry, const ibv_sge* sges, std::size_t count) {
    if (count > qp.sends.max_sges) return EINVAL;
    copy_sges(&entry + 1, sges, count);
    entry.count = static_cast<std::uint16_t>(count);
    return 0;
}

template <typename Piece>
int set_inline(const QueuePair& qp, SendEntry& entry, const Piece* pieces, std::size_t count) {
    auto* data = reinterpret_cast<std::byte*>(&entry + 1);
    std::size_t size = 0;
    for (const Piece& piece : std::span(pieces, count)) {
        if (piece.length > qp.max_inline_bytes - size) return EINVAL;
        if (piece.length == 0) continue;
        std::memcpy(data + size, reinterpret_cast<const void*>(piece.addr), piece.length);
        size += piece.length;
    }
    entry.count = static_cast<std::uint16_t>(size);
    entry.flags |= abi::send_flag::inline_data;
    return 0;
}

int set_datagram(const QueuePair& qp, SendEntry& entry, ibv_ah* ah, std::uint32_t qpn,
                 std::uint32_t qkey) {
    if (ah == nullptr || ah->context->device != qp.qp_base.context->device) return EINVAL;
    entry.datagram = {ours(ah).path, qpn, qkey};
    return 0;
}

int set_bind(const QueuePair& qp, SendEntry& entry, const ibv_mw* window, ibv_mw_type type,
             std::uint32_t new_key, const ibv_mw_bind_info& range) {
    const ibv_context* context = qp.qp_base.context;
    if (window == nullptr || window->context != context || window->type != type) return EINVAL;
    if (range.mr != nullptr ? range.mr->context != context : range.length != 0) return EINVAL;
    entry.bind = {.address = range.addr,
                  .length = range.length,
                  .window_key = window->rkey,
                  .new_key = new_key,
                  .region_key = range.mr != nullptr ? range.mr->lkey : 0,
                  .access = range.mw_access_flags};
    return 0;
}

// Only a key's low byte changes from one bind to the next.
void note_new_key(ibv_mw& window, std::uint32_t asked) {
    constexpr std::uint32_t low_byte = 0xff;
    window.rkey = (window.rkey & ~low_byte) | (asked & low_byte);
}

// The NIC may move the QP to another core at any time.
void ring_doorbell(const QueuePair& qp) {
    const std::atomic<std::uint32_t>& current = qp.sends.ring.header().core;
    for (std::uint32_t core = current, rung = ~core; core != rung; core = current) {
        qp.device->ring_doorbell(core, qp.doorbell_slot);
        rung = core;
    }
}

// Publishes the entries before `end`, releases the send queue's lock, and rings the doorbell.
void submit(QueuePair& qp, std::uint32_t end) {
    for (std::uint32_t index = qp.sends.producer; index != end; ++index) try_to_carry(qp, index);
    const bool posted = qp.sends.publish_up_to(end, std::memory_order_release);
    qp.sends.lock.unlock();
    if (posted) ring_doorbell(qp);
}

// ---- Lists of work requests

int write_send(QueuePair& qp, std::uint32_t index, const ibv_send_wr& request,
               ibv_mw_type window_type) {
    if (const int error = admit(qp, index, request.opcode); error != 0) return error;
    const auto opcode = static_cast<WorkOpcode>(request.opcode);
    SendEntry& entry =
        start_entry(qp, index, request.wr_id, opcode, request.send_flags, request.imm_data);

    const auto& target = request.wr;
    if (qp.qp_base.qp_type == IBV_QPT_UD) {
        const int error =
            set_datagram(qp, entry, target.ud.ah, target.ud.remote_qpn, target.ud.remote_qkey);
        if (error != 0) return error;
    } else if (abi::is_local(opcode)) [[unlikely]] {
        if (opcode == WorkOpcode::local_invalidate) return 0;
        const auto& bind = request.bind_mw;
        const int error = set_bind(qp, entry, bind.mw, window_type, bind.rkey, bind.bind_info);
        if (error == 0) note_new_key(*bind.mw, bind.rkey);
        return error;
    } else if (abi::is_atomic(opcode)) {
        entry.remote = {target.atomic.remote_addr, target.atomic.rkey,
                        request.qp_type.xrc.remote_srqn, target.atomic.compare_add,
                        target.atomic.swap};
    } else {
        entry.remote = {target.rdma.remote_addr, target.rdma.rkey, request.qp_type.xrc.remote_srqn};
    }

    if (request.num_sge < 0) return EINVAL;
    if (opcode == WorkOpcode::atomic_write) [[unlikely]] {
        const int error = set_inline(qp, entry, request.sg_list, request.num_sge);
        return error == 0 && entry.count == atomic_bytes ? 0 : EINVAL;
    }
    if ((request.send_flags & IBV_SEND_INLINE) != 0 && may_be_inline(opcode)) {
        return set_inline(qp, entry, request.sg_list, request.num_sge);
    }
    return set_sges(qp, entry, request.sg_list, request.num_sge);
}

// Type 1 windows are bound by ibv_bind_mw, and type 2 by a work request.
[[gnu::flatten]] int post_send_list(QueuePair& qp, ibv_send_wr* request, ibv_send_wr** refused,
                                    ibv_mw_type window_type) {
    qp.sends.lock.lock();
    std::uint32_t end = qp.sends.producer;
    int error = accepts_sends(qp) ? 0 : EINVAL;
    while (error == 0 && request != nullptr) {
        error = write_send(qp, end, *request, window_type);
        if (error != 0) break;
        ++end;
        request = request->next;
    }
    submit(qp, end);
    if (error != 0) [[unlikely]] {
        if (refused != nullptr) *refused = request;
        errno = error;
    }
    return error;
}

int refuse(ibv_recv_wr* request, ibv_recv_wr** refused, int error) {
    if (refused != nullptr) *refused = request;
    errno = error;
    return error;
}

int write_receives(WorkQueue& queue, std::uint32_t& end, ibv_recv_wr* request,
                   ibv_recv_wr** refused) {
    for (; request != nullptr; request = request->next, ++end) {
        const auto count = static_cast<std::uint32_t>(request->num_sge);
        if (count > queue.max_sges) return refuse(request, refused, EINVAL);
        if (!queue.has_room_at(end)) return refuse(request, refused, ENOMEM);
        auto* entry = reinterpret_cast<abi::ReceiveEntry*>(queue.ring.entry(end));
        *entry = {.id = request->wr_id, .count = count};
        copy_sges(entry + 1, request->sg_list, count);
    }
    return 0;
}

// ---- The ibv_wr_* calls. The first error is kept for ibv_wr_complete, which then posts nothing.

void note_error(QueuePair::Batch& batch, int error) {
    if (error == 0) return;
    if (batch.error == 0) batch.error = error;
    batch.last = nullptr;
}

// Applies `change` to the request that is being built.
template <typename Change>
void amend(ibv_qp_ex* qp, Change&& change) {
    QueuePair& pair = ours(qp);
    note_error(pair.batch, pair.batch.last != nullptr ? change(pair, *pair.batch.last) : EINVAL);
}

void begin(ibv_qp_ex* qp, WorkOpcode opcode, std::uint32_t immediate = 0,
           const SendEntry::Remote& remote = {}) {
    QueuePair& pair = ours(qp);
    QueuePair::Batch& batch = pair.batch;
    note_error(batch, admit(pair, batch.end, static_cast<std::uint32_t>(opcode)));
    if (batch.error != 0) return;
    batch.last = &start_entry(pair, batch.end++, qp->wr_id, opcode, qp->wr_flags, immediate);
    batch.last->remote = remote;
}

void start_batch(ibv_qp_ex* qp) {
    QueuePair& pair = ours(qp);
    pair.sends.lock.lock();
    pair.batch_binds.clear();
    pair.batch = {.end = pair.sends.producer, .error = accepts_sends(pair) ? 0 : EINVAL};
}

void add_sges(ibv_qp_ex* qp, std::size_t count, const ibv_sge* sges) {
    amend(qp, [&](QueuePair& pair, SendEntry& entry) {
        // An atomic write has its data already.
        if (entry.opcode == WorkOpcode::atomic_write || abi::is_local(entry.opcode)) return 0;
        entry.flags &= static_cast<std::uint8_t>(~abi::send_flag::inline_data);
        return set_sges(pair, entry, sges, count);
    });
}

void add_inline(ibv_qp_ex* qp, std::size_t count, const ibv_data_buf* pieces) {
    amend(qp, [&](QueuePair& pair, SendEntry& entry) {
        return may_be_inline(entry.opcode) ? set_inline(pair, entry, pieces, count) : EINVAL;
    });
}

void install_operations(ibv_qp_ex& verbs) {
    using Key = std::uint32_t;
    using Address = std::uint64_t;
    verbs.wr_send = [](ibv_qp_ex* qp) { begin(qp, WorkOpcode::send); };
    verbs.wr_send_imm = [](ibv_qp_ex* qp, __be32 immediate) {
        begin(qp, WorkOpcode::send_with_immediate, immediate);
    };
    verbs.wr_send_inv = [](ibv_qp_ex* qp, Key key) {
        begin(qp, WorkOpcode::send_with_invalidate, key);
    };
    verbs.wr_send_tso = [](ibv_qp_ex* qp, void*, std::uint16_t, std::uint16_t) {
        note_error(ours(qp).batch, EOPNOTSUPP);
    };
    verbs.wr_rdma_write = [](ibv_qp_ex* qp, Key key, Address address) {
        begin(qp, WorkOpcode::write, 0, {address, key});
    };
    verbs.wr_rdma_write_imm = [](ibv_qp_ex* qp, Key key, Address address, __be32 immediate) {
        begin(qp, WorkOpcode::write_with_immediate, immediate, {address, key});
    };
    verbs.wr_rdma_read = [](ibv_qp_ex* qp, Key key, Address address) {
        begin(qp, WorkOpcode::read, 0, {address, key});
    };
    verbs.wr_atomic_cmp_swp = [](ibv_qp_ex* qp, Key key, Address address, std::uint64_t compare,
                                 std::uint64_t swap) {
        begin(qp, WorkOpcode::compare_swap, 0, {address, key, 0, compare, swap});
    };
    verbs.wr_atomic_fetch_add = [](ibv_qp_ex* qp, Key key, Address address, std::uint64_t add) {
        begin(qp, WorkOpcode::fetch_add, 0, {address, key, 0, add});
    };
    verbs.wr_atomic_write = [](ibv_qp_ex* qp, Key key, Address address, const void* value) {
        begin(qp, WorkOpcode::atomic_write, 0, {address, key});
        const ibv_data_buf piece{const_cast<void*>(value), atomic_bytes};
        amend(qp, [&](QueuePair& pair, SendEntry& entry) {
            return set_inline(pair, entry, &piece, 1);
        });
    };
    verbs.wr_local_inv = [](ibv_qp_ex* qp, Key key) {
        begin(qp, WorkOpcode::local_invalidate, key);
    };
    verbs.wr_bind_mw = [](ibv_qp_ex* qp, ibv_mw* window, Key key, const ibv_mw_bind_info* range) {
        begin(qp, WorkOpcode::bind_window);
        amend(qp, [&](QueuePair& pair, SendEntry& entry) {
            const int error = set_bind(pair, entry, window, IBV_MW_TYPE_2, key, *range);
            return error != 0 ? error
                              : attempt([&] { pair.batch_binds.emplace_back(window, key); });
        });
    };
}

void install_setters(ibv_qp_ex& verbs) {
    verbs.wr_set_sge_list = add_sges;
    verbs.wr_set_sge = [](ibv_qp_ex* qp, std::uint32_t key, std::uint64_t address,
                          std::uint32_t length) {
        const ibv_sge sge{address, length, key};
        add_sges(qp, 1, &sge);
    };
    verbs.wr_set_inline_data_list = add_inline;
    verbs.wr_set_inline_data = [](ibv_qp_ex* qp, void* data, std::size_t length) {
        const ibv_data_buf piece{data, length};
        add_inline(qp, 1, &piece);
    };
    verbs.wr_set_ud_addr = [](ibv_qp_ex* qp, ibv_ah* ah, std::uint32_t qpn, std::uint32_t qkey) {
        amend(qp, [&](QueuePair& pair, SendEntry& entry) {
            if (qp->qp_base.qp_type != IBV_QPT_UD) return EINVAL;
            return set_datagram(pair, entry, ah, qpn, qkey);
        });
    };
    verbs.wr_set_xrc_srqn = [](ibv_qp_ex* qp, std::uint32_t srq_number) {
        amend(qp, [&](QueuePair&, SendEntry& entry) {
            if (qp->qp_base.qp_type != IBV_QPT_XRC_SEND) return EINVAL;
            if (!abi::is_local(entry.opcode)) entry.remote.srq_number = srq_number;
            return 0;
        });
    };
}

}  // namespace

int post_send(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
    return post_send_list(ours(qp), request, refused, IBV_MW_TYPE_2);
}

int bind_window(ibv_qp* qp, ibv_mw* window, ibv_mw_bind* bind) {
    ibv_send_wr request{
        .wr_id = bind->wr_id, .opcode = IBV_WR_BIND_MW, .send_flags = bind->send_flags};
    request.bind_mw = {window, ibv_inc_rkey(window->rkey), bind->bind_info};
    return post_send_list(ours(qp), &request, nullptr, IBV_MW_TYPE_1);
}

int post_receive(ibv_qp* qp, ibv_recv_wr* request, ibv_recv_wr** refused) {
    QueuePair& pair = ours(qp);
    WorkQueue& queue = pair.receives;
    const std::lock_guard lock(queue.lock);
    // An iWARP QP can be connected straight from RESET, and needs its receives before that.
    if (!queue.ring || (pair.known_state().load(std::memory_order_relaxed) == IBV_QPS_RESET &&
                        !pair.device->link.is_iwarp())) {
        return refuse(request, refused, EINVAL);
    }
    std::uint32_t end = queue.producer;
    const int error = write_receives(queue, end, request, refused);
    if (queue.publish_up_to(end, std::memory_order_seq_cst) && queue.ring.header().flushing != 0) {
        ring_doorbell(pair);
    }
    return error;
}

int post_shared_receive(ibv_srq* srq, ibv_recv_wr* request, ibv_recv_wr** refused) {
    WorkQueue& queue = ours(srq).receives;
    const std::lock_guard lock(queue.lock);
    std::uint32_t end = queue.producer;
    const int error = write_receives(queue, end, request, refused);
    queue.publish_up_to(end, std::memory_order_release);
    return error;
}

int complete_batch(ibv_qp_ex* qp) {
    QueuePair& pair = ours(qp);
    const int error = pair.batch.error;
    if (error == 0) {
        for (const auto& [window, key] : pair.batch_binds) note_new_key(*window, key);
    }
    submit(pair, error == 0 ? pair.batch.end : pair.sends.producer);
    if (error != 0) errno = error;
    return error;
}

void install_work_builders(ibv_qp_ex& qp) {
    qp.wr_start = start_batch;
    qp.wr_complete = complete_batch;
    qp.wr_abort = [](ibv_qp_ex* aborted) { ours(aborted).sends.lock.unlock(); };
    install_operations(qp);
    install_setters(qp);
    show_posts_to_memcheck(qp);
}

}  // namespace uroce::provider
