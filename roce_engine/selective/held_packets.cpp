#include "roce_engine/selective/held_packets.hpp"

#include <algorithm>
#include <utility>

namespace uroce {

void HoldBuffers::recycle() {
    constexpr std::size_t most_spare = 4096;
    spare.splice(spare.begin(), taken);
    while (spare.size() > most_spare) spare.pop_back();
}

// The copy is left at the front of the spare buffers.
bool HeldPackets::copy_to_spare(const wire::Packet& packet, HoldBuffers& buffers) {
    if (buffers.spare.empty()) buffers.spare.emplace_front();
    HeldPacket& copy = buffers.spare.front();
    copy.bytes.assign(packet.bytes().begin(), packet.bytes().end());
    copy.packet = packet.copied_to(copy.bytes.data());
    if (quota_ == nullptr || !quota_->charge(copy.cost())) return false;
    charged_bytes_ += copy.cost();
    return true;
}

HeldPackets::Outcome HeldPackets::hold(const wire::Packet& packet, std::uint32_t psns,
                                       HoldBuffers& buffers) {
    const Psn first = packet.psn();
    const Psn end = first + psns;
    const auto ends_before = [first](const Stretch& stretch) { return !first.before(stretch.end); };
    auto later = empty() || ends_before(stretches_.back())
                     ? stretches_.end()
                     : std::ranges::partition_point(stretches_, ends_before);
    if (later != stretches_.end() && later->first.before(end)) {
        note_duplicate(first);
        return Outcome::duplicate;
    }
    const bool follows = later != stretches_.begin() && std::prev(later)->end == first;
    const bool leads = later != stretches_.end() && later->first == end;
    if ((!follows && !leads && stretches_.size() >= most_gaps) || !copy_to_spare(packet, buffers))
        return Outcome::no_room;

    const auto own = follows ? std::prev(later) : stretches_.insert(later, {first, end, {}});
    own->packets.splice(own->packets.end(), buffers.spare, buffers.spare.begin());
    own->end = end;
    if (leads) {
        later = std::next(own);
        own->packets.splice(own->packets.end(), later->packets);
        own->end = later->end;
        stretches_.erase(later);
    }
    return follows || leads ? Outcome::held : Outcome::held_after_new_gap;
}

const wire::Packet* HeldPackets::take(Psn next, HoldBuffers& buffers) {
    // Only a peer that contradicts itself leaves packets that `next` has passed.
    while (!empty() && !next.before(stretches_.front().first)) {
        Stretch& stretch = stretches_.front();
        buffers.taken.splice(buffers.taken.begin(), stretch.packets, stretch.packets.begin());
        if (stretch.packets.empty()) {
            stretches_.pop_front();
        } else {
            stretch.first = stretch.packets.front().packet.psn();
        }
        const HeldPacket& taken = buffers.taken.front();
        refund(taken.cost());
        if (taken.packet.psn() == next) return &taken.packet;
    }
    return nullptr;
}

void HeldPackets::clear() {
    stretches_.clear();
    if (charged_bytes_ != 0) refund(charged_bytes_);
}

void HeldPackets::refund(std::uint64_t bytes) {
    charged_bytes_ -= bytes;
    quota_->refund(bytes);
}

void HeldPackets::describe(wire::Receipt& receipt, std::size_t most_ranges) {
    receipt.duplicate = std::exchange(duplicate_, std::nullopt);
    receipt.is_partial = stretches_.size() > most_ranges;
    receipt.held.clear();
    for (const Stretch& stretch : stretches_) {
        if (receipt.held.size() == most_ranges) break;
        receipt.held.push_back(
            {stretch.first.since(receipt.next), stretch.end.since(receipt.next)});
    }
}

}  // namespace uroce
