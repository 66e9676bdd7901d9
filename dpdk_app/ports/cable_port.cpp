#include "dpdk_app/ports/cable_port.hpp"

#include <sys/eventfd.h>

#include <algorithm>

namespace uroce {

using cable::Sleep;
using cable::slot_count;

namespace {

// All of a small frame, which the other end's core touched last.
template <bool writing>
void prefetch_start(const cable::Slot& slot) {
    for (std::size_t line = 0; line < 3; ++line) {
        __builtin_prefetch(reinterpret_cast<const std::byte*>(&slot) + line * abi::cache_line_bytes,
                           writing ? 1 : 0);
    }
}

}  // namespace

void CablePort::plug(const cable::Connection* connection) {
    own_ = peer_ = nullptr;
    sent_ = received_ = known_peer_received_ = 0;
    if (connection == nullptr) return;
    auto& ends = *reinterpret_cast<cable::Layout*>(connection->memory.data());
    own_ = &ends[connection->side];
    peer_ = &ends[1 - connection->side];
    wake_peer_ = connection->wake_peer.get();
}

std::span<const Frame> CablePort::receive() {
    if (peer_ == nullptr) return {};
    unreleased_ = std::min(peer_->sent.load(std::memory_order_acquire) - received_, burst_frames);
    for (std::uint32_t i = 0; i < unreleased_; ++i)
        prefetch_start<false>(peer_->slots[(received_ + i) % slot_count]);
    std::size_t count = 0;
    for (std::uint32_t i = 0; i < unreleased_; ++i) {
        cable::Slot& slot = peer_->slots[(received_ + i) % slot_count];
        const std::uint32_t length = std::min(slot.length, wire::max_frame_bytes);
        if (length != 0) incoming_[count++] = {slot.frame.data(), length};
    }
    if (count == 0 && unreleased_ != 0) release_received();
    return std::span(incoming_).first(count);
}

void CablePort::release_received() {
    received_ += unreleased_;
    own_->received.store(received_);
    wake_peer_if(Sleep::until_frames_or_room);
}

std::span<Frame> CablePort::transmit_buffers() {
    const std::uint32_t count = own_ != nullptr ? std::min(room(), burst_frames) : burst_frames;
    for (std::uint32_t i = 0; i < count; ++i) {
        cable::Slot& slot = own_ != nullptr ? own_->slots[(sent_ + i) % slot_count] : (*floor_)[i];
        outgoing_[i].data = slot.frame.data();
    }
    return std::span(outgoing_).first(count);
}

void CablePort::transmit(std::size_t count) {
    while (count != 0 && outgoing_[count - 1].length == 0) --count;
    if (own_ == nullptr || count == 0) return;
    for (std::size_t i = 0; i < count; ++i)
        own_->slots[sent_++ % slot_count].length = outgoing_[i].length;
    own_->sent.store(sent_);
    wake_peer_if(Sleep::until_frames);

    // The next burst is likely to be as long as this one.
    const std::size_t known_room = slot_count - std::min(sent_ - known_peer_received_, slot_count);
    for (std::uint32_t i = 0; i < std::min(count, known_room); ++i) {
        prefetch_start<true>(own_->slots[(sent_ + i) % slot_count]);
    }
}

Time CablePort::prepare_to_block(bool wants_room, Time /*idle_for*/) {
    if (own_ == nullptr) return never;
    own_->sleep.store(wants_room ? Sleep::until_frames_or_room : Sleep::until_frames);
    return peer_->sent.load() != received_ || (wants_room && room() != 0) ? Time{} : never;
}

void CablePort::resume() {
    if (own_ != nullptr) own_->sleep.store(Sleep::awake, std::memory_order_relaxed);
}

std::uint32_t CablePort::room() {
    if (sent_ - known_peer_received_ > slot_count - burst_frames) {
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
