#include "switch_app/port_station.hpp"

#include <cassert>

#include "common/os/clock.hpp"
#include "sim/fabric/virtual_host.hpp"

namespace uroce::switch_app {
namespace {

// For each priority. Further frames stay in the ring, and other priorities wait behind them.
constexpr std::size_t most_held_frames = 4096;
// A sender refills its ring at once, so it stays paused until this few are left.
constexpr std::size_t few_held_frames = 128;

std::optional<wire::Pause> pause_in(std::span<const std::byte> frame) {
    const auto ethernet = wire::EthernetFrame::parse(frame);
    return ethernet ? wire::parse_pause(*ethernet) : std::nullopt;
}

void copy_into(Frame& buffer, std::span<const std::byte> frame) {
    std::ranges::copy(frame, buffer.data);
    buffer.length = static_cast<std::uint32_t>(frame.size());
}

}  // namespace

PortStation::PortStation(Port& port, const sim::PortSettings& settings, bool patient)
    : port_(port),
      settings_(settings),
      congestion_(sim::host_config(0, settings).congestion),
      patient_(patient) {}

void PortStation::reset() {
    if (has_unread()) port_.release_received();
    unread_ = {};
    held_ = {};
    outbox_.clear();
    pauses_ = {};
    binding_until_ = {};
    front_may_go_ = false;
    holding_ = prolonged_ = known_ = ignoring_ = 0;
}

// Sets aside the frames that must wait, up to the first that need not.
void PortStation::look_for_frames() {
    for (front_may_go_ = false; has_unread() || read_more(); drop_front()) {
        const std::span<const std::byte> frame(unread_[0].data, unread_[0].length);
        const auto ethernet = wire::EthernetFrame::parse(frame);
        const bool has_priority = ethernet && ethernet->type != wire::ether_type_mac_control;
        const unsigned priority = has_priority ? sim::priority_of(*ethernet, settings_) : 0;
        front_may_go_ = !has_priority || !must_hold(priority);
        if (front_may_go_ || !contains(stopped() | prolonged_, priority) ||
            held_[priority].size() == most_held_frames) {
            return;
        }
        held_[priority].emplace_back(frame.begin(), frame.end());
        holding_ |= only_priority(priority);
    }
}

bool PortStation::read_more() {
    const bool caught_up = !patient_ && stopped() != 0 && port_.peer_has_caught_up();
    unread_ = port_.receive();
    if (has_unread() || !caught_up) return has_unread();
    for (unsigned priority = 0; priority < priority_count; ++priority) {
        if (binding_until_[priority] != Time{}) known_ |= only_priority(priority);
    }
    return false;
}

void PortStation::drop_front() {
    unread_ = unread_.subspan(1);
    if (!has_unread()) port_.release_received();
}

bool PortStation::must_hold(unsigned priority) {
    if (contains(known_ & stopped(), priority) && monotonic_now() < binding_until_[priority]) {
        ignoring_ |= only_priority(priority);
        ++ignored_pauses_;
    }
    return contains(stopped() | holding_, priority);
}

// The ring and the held frames take turns.
std::size_t PortStation::poll_frames(std::span<Frame> buffers, Time /*now*/) {
    held_went_last_ = releasable() != 0 && !(front_may_go_ && held_went_last_);
    if (held_went_last_) {
        release_held(buffers[0]);
    } else {
        copy_into(buffers[0], {unread_[0].data, unread_[0].length});
        drop_front();
    }
    look_for_frames();
    return 1;
}

void PortStation::release_held(Frame& buffer) {
    do {
        last_released_ = (last_released_ + 1) % priority_count;
    } while (!contains(releasable(), last_released_));
    std::deque<sim::Bytes>& held = held_[last_released_];
    const PrioritySet priority = only_priority(last_released_);
    copy_into(buffer, held.front());
    held.pop_front();
    if (held.empty()) holding_ ^= priority;
    if (held.size() <= few_held_frames && (prolonged_ & priority) != 0) {
        tell_sender(congestion_.global_pause ? wire::Pause::of_whole_port(0)
                                             : wire::Pause::of(priority, 0));
    }
}

void PortStation::handle_frames(std::span<const Frame> frames, Time now) {
    for (const Frame& frame : frames) {
        const std::optional<wire::Pause> pause = pause_in({frame.data, frame.length});
        if (!pause) {
            outbox_.emplace_back(frame.data, frame.data + frame.length);
            continue;
        }
        switch_address_ = wire::load<MacAddress>(frame.data + sizeof(MacAddress));
        pauses_.handle(congestion_, *pause, now, nullptr);
        ignoring_ &= pauses_.paused();
        tell_sender(*pause);
        look_for_frames();
    }
}

void PortStation::handle_timeouts(Time now) {
    pauses_.handle_timeout(now, nullptr);
    ignoring_ &= pauses_.paused();
    look_for_frames();
}

void PortStation::tell_sender(wire::Pause pause) {
    prolonged_ &= static_cast<PrioritySet>(~pause.priorities);
    for (unsigned priority = 0; priority < priority_count; ++priority) {
        if (contains(pause.priorities, priority) && pause.quanta[priority] == 0 &&
            held_[priority].size() > few_held_frames) {
            prolonged_ |= only_priority(priority);
            pause.quanta[pause.global ? 0 : priority] = settings_.pfc.quanta;
        }
    }
    wire::write_pause(outbox_.emplace_back(wire::least_frame_bytes).data(), switch_address_, pause);
}

std::size_t PortStation::flush() {
    std::size_t total = 0;
    while (has_unflushed()) {
        const std::span<Frame> buffers = port_.transmit_buffers();
        const std::size_t count = std::min(buffers.size(), outbox_.size());
        if (count == 0) break;
        for (std::size_t i = 0; i < count; ++i, outbox_.pop_front()) {
            copy_into(buffers[i], outbox_.front());
            if (const auto pause = pause_in(outbox_.front())) note_written(*pause);
        }
        port_.transmit(count);
        total += count;
    }
    return total;
}

// The sender's clock runs on while the fabric's stands, so it is held to only half of a pause.
void PortStation::note_written(const wire::Pause& pause) {
    const Time now = monotonic_now();
    for (unsigned priority = 0; priority < priority_count; ++priority) {
        if (!contains(pause.priorities, priority)) continue;
        const Time length = wire::pause_time(pause.quanta[priority], settings_.bits_per_second);
        if (length == Time{} || now >= binding_until_[priority]) {
            known_ &= static_cast<PrioritySet>(~only_priority(priority));
        }
        binding_until_[priority] = length == Time{} ? Time{} : now + length / 2;
    }
}

}  // namespace uroce::switch_app
