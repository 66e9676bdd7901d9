#include "verbs_provider/link/flusher.hpp"

#include <poll.h>

#include "common/os/clock.hpp"
#include "verbs_provider/datapath/work_queue.hpp"
#include "verbs_provider/objects/completion_queue.hpp"

namespace uroce::provider {
namespace {

// The free entries of a CQ's ring. Another thread may be polling, which only frees more.
struct Room {
    explicit Room(const CompletionQueue& cq)
        : next(cq.ring.header().consumer.load(std::memory_order_acquire)),
          end(next + cq.ring.capacity()) {
        while (next != end && cq.written(next) != nullptr) ++next;
    }

    std::uint32_t next;
    std::uint32_t end;
};

abi::Completion flushed(const Feed& feed, std::uint32_t index) {
    return {.id = abi::id_at(feed.queue->ring, index),
            .timestamp_ns = static_cast<std::uint64_t>(monotonic_now().count()),
            .qpn = feed.qpn,
            .status = abi::CompletionStatus::flushed,
            .opcode = feed.kind == abi::QueueKind::send ? abi::CompletionOpcode::send
                                                        : abi::CompletionOpcode::receive,
            .solicited = 1};
}

}  // namespace

Flusher::Flusher(int pulse_fd, int socket)
    : pulse_page_(Mapping::shared(pulse_fd, sizeof(abi::Pulse), 0, PROT_READ)), socket_(socket) {
    require(static_cast<bool>(pulse_page_), ENOMEM);
}

void Flusher::fill(abi::Handle cq) {
    const std::lock_guard lock(mutex_);
    const auto found = sinks_.find(cq);
    if (found != sinks_.end() && confirm_nic_gone()) flush_into(found->second);
}

bool Flusher::take_fatal_event() {
    const std::lock_guard lock(mutex_);
    take_over();
    return std::exchange(fatal_event_due_, false);
}

abi::Handle Flusher::take_cq_event(abi::Handle channel) {
    const std::lock_guard lock(mutex_);
    for (const auto& [handle, sink] : sinks_) {
        if (sink.channel != channel) continue;
        take_over();  // a channel that still has a CQ was not destroyed
        flush_into(sink);
        CompletionQueue* cq = sink.cq;
        abi::CompletionRingHeader& header = cq->ring.header();
        if (cq->written(header.consumer) == nullptr && cq->set_aside.empty()) continue;
        // The NIC may have been killed between lowering `arm` and sending the event.
        const bool armed = header.arm.exchange(abi::Arm::none) != abi::Arm::none;
        if (cq->awaits_event.exchange(false) || armed) return handle;
    }
    return 0;
}

void Flusher::add(CompletionQueue& cq) {
    const std::lock_guard lock(mutex_);
    sinks_[cq.handle] = {&cq, handle_in(cq.context, ours(cq.channel))};
}

void Flusher::add(abi::Handle object, const Feed& feed) {
    const std::lock_guard lock(mutex_);
    cqs_of_objects_.emplace(object, feed.cq);
    sinks_.at(feed.cq).feeds.emplace(object, feed);
}

void Flusher::remove(const Pause& /*paused*/, abi::Handle object) {
    // A completion that the NIC left half written cannot be finished without its feed.
    if (may_be_due()) confirm_nic_gone();
    const auto [first, last] = cqs_of_objects_.equal_range(object);
    for (auto entry = first; entry != last; ++entry) sinks_.at(entry->second).feeds.erase(object);
    cqs_of_objects_.erase(first, last);
    sinks_.erase(object);
}

void Flusher::retire() {
    const std::lock_guard lock(mutex_);
    sinks_.clear();
    fatal_event_due_ = false;
}

// The socket ends only with the last of them.
bool Flusher::nic_has_gone() const {
    if (nic_gone_) return true;
    pollfd watched{.fd = socket_};
    if (may_be_due()) attempt([&] { ::poll(&watched, 1, 0); });
    return (watched.revents & POLLHUP) != 0;
}

bool Flusher::confirm_nic_gone() {
    if (nic_has_gone()) take_over();
    return nic_gone_;
}

// Finishes the NIC's half-written completions in all CQs at once, since several may share an SRQ.
void Flusher::take_over() {
    if (nic_gone_.exchange(true)) return;
    for (const auto& [cq, sink] : sinks_) finish_prepared(sink);
}

void Flusher::finish_prepared(const Sink& sink) {
    const CompletionQueue& cq = *sink.cq;
    const Room room(cq);
    abi::CompletionEntry& entry = abi::completion_at(cq.ring, room.next);
    if (room.next == room.end || entry.prepared != room.next + 1) return;
    const abi::Release release = entry.release;
    for (const auto& [object, feed] : sink.feeds) {
        if (feed.kind != release.kind || feed.owner != release.owner) continue;
        const abi::WorkRing& ring = feed.queue->ring;
        if (ring.header().consumer == release.consumer) {
            abi::set_id_at(ring, release.index, abi::id_at(ring, release.consumer));
            ring.header().consumer = release.consumer + 1;
        }
        entry.sequence = room.next + 1;
        return;
    }
}

// Like the NIC, this takes no queue's lock, because the program may poll in the middle of posting.
void Flusher::flush_into(const Sink& sink) {
    const CompletionQueue& cq = *sink.cq;
    Room room(cq);
    for (const auto& [object, feed] : sink.feeds) {
        abi::WorkRingHeader& work = feed.queue->ring.header();
        const std::uint32_t posted = work.producer;
        for (std::uint32_t index = work.consumer; index != posted; ++index) {
            if (room.next == room.end) return;
            abi::CompletionEntry& entry = abi::completion_at(cq.ring, room.next);
            entry.completion = flushed(feed, index);
            entry.release = {feed.kind, feed.owner, index, index};
            work.consumer.store(index + 1, std::memory_order_release);
            entry.sequence.store(++room.next, std::memory_order_release);
        }
    }
}

}  // namespace uroce::provider
