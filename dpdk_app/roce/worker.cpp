#include "dpdk_app/roce/worker.hpp"

#include "common/os/clock.hpp"

namespace uroce {
namespace {

// After a stall, the ACKs that would stop a timer may be waiting behind this many bursts.
constexpr unsigned max_bursts_before_timers = 64;

}  // namespace

Worker::Worker(Engine& engine, const std::vector<Doorbells*>& clients, FaultPlan& faults,
               bool pinned)
    : CoreLoop(engine.core(), clients, pinned),
      engine_(engine),
      instruments_(engine.core(), engine.config().loopback, faults) {}

void Worker::set_port(Port& port) {
    // The relays and instruments have room for one burst.
    assert(port.burst_size() <= max_burst_frames);
    own_frames_.reserve(port.burst_size());
    port_ = &port;
}

bool Worker::turn() {
    now_ = monotonic_now();
    return instruments_.in_use() ? take_turn<true>() : take_turn<false>();
}

template <bool instrumented>
bool Worker::take_turn() {
    bool worked = instrumented && receive_held_frames();
    worked |= receive<instrumented>();
    worked |= receive_from_siblings();
    worked |= answer_doorbells(engine_);
    const unsigned backlog_turns = std::max(port_backlog_turns_, sibling_backlog_turns_);
    const bool acks_may_wait = port_unread_ || backlog_turns % max_bursts_before_timers != 0;
    if (now_ >= engine_.next_deadline()) {
        acks_may_wait ? engine_.handle_transmit_timeouts(now_) : engine_.handle_timeouts(now_);
    }
    // This core and the queueless ones take turns to go first, which may use up the port's room.
    queueless_first_ = !queueless_first_;
    if (queueless_first_) worked |= transmit_for_queueless_cores();
    worked |= transmit<instrumented>();
    if (!queueless_first_) worked |= transmit_for_queueless_cores();
    end_turn(worked, port_->peer_core());
    return worked;
}

template <bool instrumented>
bool Worker::receive() {
    port_unread_ =
        !siblings_have_room() || (instrumented && instruments_.next_due(Origin::port) <= now_);
    if (port_unread_) return false;
    const std::span<const Frame> frames = port_->receive();
    const bool backlog = port_->has_backlog();
    port_backlog_turns_ = backlog ? port_backlog_turns_ + 1 : 0;
    if (backlog || receive_fill_ != 0) {
        receive_fill_ = backlog ? port_->receive_fill() : 0;
        engine_.handle_receive_fill(receive_fill_);
    }
    if (frames.empty()) return false;
    idle_.note_frames();
    idle_.note_burst(frames.size(), now_);
    engine_.handle_frames(instrumented ? instruments_.admit(Origin::port, frames) : frames, now_);
    tell_news();
    hand_over();
    port_->release_received();
    return true;
}

// These are frames that a fault delayed. While any is due, no new ones are taken from its origin.
bool Worker::receive_held_frames() {
    bool any = false;
    for (const Origin origin : {Origin::port, Origin::self}) {
        if (instruments_.next_due(origin) > now_ || !siblings_have_room()) continue;
        const std::span<const Frame> frames = instruments_.take_due(origin, now_);
        if (origin == Origin::port) {
            engine_.handle_frames(frames, now_);
        } else {
            engine_.handle_own_frames(frames, now_);
        }
        hand_over();
        any = true;
    }
    instruments_.tidy();
    return any;
}

bool Worker::receive_from_siblings() {
    bool any = false;
    bool backlog = false;
    for (const Sibling& sibling : siblings_) {
        if (!receive_from(sibling)) continue;
        any = true;
        backlog |= sibling.relay->has_backlog();
    }
    sibling_backlog_turns_ = backlog ? sibling_backlog_turns_ + 1 : 0;
    return any;
}

bool Worker::receive_from(const Sibling& sibling) {
    const std::span<const Frame> frames = sibling.relay->receive();
    if (frames.empty()) return false;
    idle_.note_frames();
    engine_.handle_handed_over(frames, sibling.core, now_);
    sibling.relay->release_received();
    return true;
}

void Worker::receive_all_from(unsigned sibling) {
    now_ = monotonic_now();
    while (receive_from(*std::ranges::find(siblings_, sibling, &Sibling::core))) continue;
}

template <bool instrumented>
bool Worker::transmit() {
    if (instrumented && instruments_.next_due(Origin::self) <= now_) return false;
    if (!engine_.wants_to_transmit() || !siblings_have_room()) return false;
    const std::span<Frame> buffers = port_->transmit_buffers();
    if (buffers.empty()) return false;
    const std::size_t taken =
        instrumented ? poll_through_instruments(buffers) : engine_.poll_frames(buffers, now_);
    hand_over();
    // Frames of length 0 were for the link itself, and have arrived.
    if (taken != 0 && buffers[taken - 1].length == 0) idle_.note_frames();
    port_->transmit(taken);
    idle_.note_burst(taken, now_);
    return true;
}

std::size_t Worker::poll_through_instruments(std::span<Frame> buffers) {
    const std::size_t taken = engine_.poll_frames(buffers, now_, own_frames_);
    instruments_.note_sent(buffers.first(taken));
    if (!own_frames_.empty())
        engine_.handle_own_frames(instruments_.admit(Origin::self, own_frames_), now_);
    return taken;
}

bool Worker::transmit_for_queueless_cores() {
    bool any = false;
    for (QueuelessCore& core : queueless_cores_) {
        if (core.waiting.empty()) core.waiting = core.relay->receive();
        if (core.waiting.empty()) continue;
        const std::span<Frame> buffers = port_->transmit_buffers();
        const std::size_t count = std::min(buffers.size(), core.waiting.size());
        if (count == 0) break;
        for (std::size_t i = 0; i < count; ++i)
            buffers[i] = copy_of(core.waiting[i], buffers[i].data);
        port_->transmit(count);
        core.waiting = core.waiting.subspan(count);
        if (core.waiting.empty()) core.relay->release_received();
        any = true;
    }
    if (any)
        std::rotate(queueless_cores_.begin(), queueless_cores_.begin() + 1, queueless_cores_.end());
    return any;
}

// A whole burst could be for one sibling. Asking first means that handing over never drops.
bool Worker::siblings_have_room() {
    if (maybe_full_siblings_ == 0) return true;
    for (const Sibling& sibling : siblings_) {
        Port& relay = *sibling.relay;
        if (includes(maybe_full_siblings_, sibling.core) &&
            relay.transmit_buffers().size() == relay.burst_size())
            maybe_full_siblings_ &= ~only_core(sibling.core);
    }
    return maybe_full_siblings_ == 0;
}

void Worker::hand_over() {
    if (engine_.handovers().empty()) return;
    for (const Sibling& sibling : siblings_) {
        const std::span<Frame> buffers = sibling.relay->transmit_buffers();
        std::size_t count = 0;
        for (const Handover& handover : engine_.handovers()) {
            if (!includes(handover.cores, sibling.core)) continue;
            assert(count < buffers.size());
            buffers[count] = copy_of(handover.frame, buffers[count].data);
            ++count;
        }
        sibling.relay->transmit(count);
        if (count != 0) maybe_full_siblings_ |= only_core(sibling.core);
    }
}

Time Worker::prepare_to_block() {
    const Time idle_for = idle_.idle_for(now_);
    Time longest = never;
    bool wants_room = engine_.wants_to_transmit();
    for (const Sibling& sibling : siblings_) {
        longest = std::min(longest, sibling.relay->prepare_to_block(false, idle_for));
    }
    for (const QueuelessCore& core : queueless_cores_) {
        if (core.waiting.empty()) {
            longest = std::min(longest, core.relay->prepare_to_block(false, idle_for));
        } else {
            wants_room = true;
        }
    }
    longest = std::min(longest, port_->prepare_to_block(wants_room, idle_for));
    const Time deadline = std::min(engine_.next_deadline(), instruments_.next_due());
    return deadline == never ? longest : std::min(longest, deadline - now_);
}

void Worker::resume(std::span<const epoll_event> /*events*/) {
    port_->resume();
    for (const Sibling& sibling : siblings_) sibling.relay->resume();
    for (const QueuelessCore& core : queueless_cores_) core.relay->resume();
}

}  // namespace uroce
