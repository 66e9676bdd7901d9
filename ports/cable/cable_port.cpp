#include "ports/cable/cable_port.hpp"

#include <rte_atomic.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cstring>

#include "common/os/clock.hpp"
#include "common/os/cores.hpp"

namespace uroce {

using cable::buffer_bytes;

using cable::Sleep;
using cable::slot_count;

namespace {

constexpr std::uint32_t bulk_burst_bytes = 32 << 10;
// The many small stores that make a short frame would each wait for the reader's core to give up
// its line. So short frames are drafted in our own memory, and go into the ring in whole lines.
constexpr std::uint32_t longest_draft_bytes = 512;

}  // namespace

void CablePort::plug(const cable::Connection* connection) {
    own_ = peer_ = nullptr;
    has_backlog_ = false;
    peer_core_ = CoreMark::none;
    sent_ = next_offset_ = received_ = known_peer_received_ = 0;
    if (connection == nullptr) return;
    auto& ends = *reinterpret_cast<cable::Layout*>(connection->memory.data());
    own_ = &ends[connection->side];
    peer_ = &ends[1 - connection->side];
    wake_peer_ = connection->wake_peer.get();
}

std::span<const Frame> CablePort::receive() {
    if (peer_ == nullptr) return {};
    __builtin_prefetch(&peer_->slots[received_ % slot_count]);
    const std::uint32_t waiting =
        std::min(peer_->sent.load(std::memory_order_acquire) - received_, cable::burst_size);
    peer_core_ = peer_->core.load(std::memory_order_relaxed);
    std::size_t count = 0;
    std::uint32_t bytes = 0;
    for (unreleased_ = 0; unreleased_ != waiting && bytes < enough_burst_bytes; ++unreleased_) {
        const cable::Slot slot = peer_->slots[(received_ + unreleased_) % slot_count];
        const std::uint32_t length = std::min<std::uint32_t>(slot.length, wire::max_frame_bytes);
        const std::uint32_t offset = std::min(slot.offset, cable::ring_bytes - buffer_bytes);
        if (length != 0) {
            incoming_[count++] = {.data = &peer_->ring[offset],
                                  .length = length,
                                  .priority = static_cast<std::uint8_t>(slot.priority % 8)};
        }
        bytes += length;
    }
    has_backlog_ = count == cable::burst_size || bytes >= enough_burst_bytes;
    // The scheduler chooses well where to wake a thread, so one that was just woken stays on that
    // core unless it is busy.
    if (unreleased_ != 0 && (!std::exchange(has_blocked_, false) || has_backlog_))
        keep_off_peers_core();
    if (count == 0 && unreleased_ != 0) release_received();
    return std::span(incoming_).first(count);
}

// Two ends that take turns look to the scheduler like half a load each, so it leaves them together.
void CablePort::keep_off_peers_core() {
    if (peer_core_ != this_core()) return;
    if (!moves_.allows_move(monotonic_now())) return;
    own_->core.store(CoreMark::none, std::memory_order_relaxed);  // or the peer might follow
    move_to_another_core();
}

void CablePort::release_received() {
    received_ += unreleased_;
    own_->received.store(received_);
    wake_peer_if(Sleep::until_frames_or_room);
}

std::span<Frame> CablePort::transmit_buffers() {
    const std::uint32_t count =
        own_ != nullptr ? std::min(room(), cable::burst_size) : cable::burst_size;
    std::byte* start =
        own_ != nullptr && !drafting_ ? &own_->ring[next_offset_] : drafts_->buffers.data();
    const bool bypass_cache = in_bulk_ && stores_.bypasses_cache();
    for (std::uint32_t i = 0; i < count; ++i)
        outgoing_[i] = {start + std::size_t{i} * buffer_bytes, 0, bypass_cache, i != 0};
    return std::span(outgoing_).first(count);
}

void CablePort::transmit(std::size_t count) {
    while (count != 0 && outgoing_[count - 1].length == 0) --count;
    if (std::exchange(in_bulk_, false)) rte_wmb();  // for stores that bypassed the cache
    if (own_ == nullptr || count == 0) return;
    std::uint32_t bytes = 0;
    for (std::size_t i = 0; i < count; ++i) {
        const Frame& frame = outgoing_[i];
        const std::uint32_t lines_bytes = packed_stride(cable::frame_indent + frame.length);
        if (!drafting_) {
            next_offset_ = static_cast<std::uint32_t>(frame.data - own_->ring.data());
        } else if (frame.length != 0) {
            std::memcpy(&own_->ring[next_offset_] - cable::frame_indent,
                        frame.data - cable::frame_indent, lines_bytes);
        }
        own_->slots[sent_++ % slot_count] = {next_offset_, static_cast<std::uint16_t>(frame.length),
                                             frame.priority};
        next_offset_ += lines_bytes;
        bytes += frame.length;
    }
    drafting_ = bytes <= count * longest_draft_bytes;
    if (next_offset_ > cable::ring_bytes - cable::burst_size * buffer_bytes) next_offset_ = 0;
    in_bulk_ = bytes >= bulk_burst_bytes;
    if (in_bulk_) stores_.note_burst(bytes, monotonic_now);
    own_->core.store(this_core(), std::memory_order_relaxed);
    own_->sent.store(sent_);
    wake_peer_if(Sleep::until_frames);
}

Time CablePort::prepare_to_block(bool wants_room, Time /*idle_for*/) {
    if (own_ == nullptr) return never;
    own_->sleep.store(wants_room ? Sleep::until_frames_or_room : Sleep::until_frames);
    return peer_->sent.load() != received_ || (wants_room && room() != 0) ? Time{} : never;
}

void CablePort::resume() {
    has_blocked_ = true;
    if (own_ != nullptr) own_->sleep.store(Sleep::awake, std::memory_order_relaxed);
}

std::uint32_t CablePort::room() {
    if (sent_ - known_peer_received_ > slot_count - cable::burst_size) {
        known_peer_received_ = peer_->received.load();
    }
    return slot_count - std::min(sent_ - known_peer_received_, slot_count);
}

void CablePort::wake_peer_if(Sleep at_least) {
    if (peer_->sleep.load() >= at_least && peer_->sleep.exchange(Sleep::awake) != Sleep::awake) {
        ::eventfd_write(wake_peer_, 1);
    }
}

}  // namespace uroce
