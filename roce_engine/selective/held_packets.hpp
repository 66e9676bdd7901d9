// Copies of the packets of one stream that came before their turn. Nothing in them is acted on
// until the gap has been filled, so programs see what they would see on a path without loss.
#pragma once

#include <deque>
#include <list>

#include "roce_engine/wire/selective.hpp"
#include "verbs_core/hold_quota.hpp"

namespace uroce {

struct HeldPacket {
    std::uint64_t cost() const { return sizeof(HeldPacket) + bytes.capacity(); }

    std::vector<std::byte> bytes;
    wire::Packet packet;
};

// One core's buffers for held packets, which it keeps for the next loss.
struct HoldBuffers {
    // Once the bytes of the packets that were taken have been placed.
    void recycle();

    std::list<HeldPacket> spare;  // the warmest first
    std::list<HeldPacket> taken;
};

class HeldPackets {
public:
    enum class Outcome : std::uint8_t { held, held_after_new_gap, duplicate, no_room };

    explicit HeldPackets(HoldQuota* quota) : quota_(quota) {}
    HeldPackets(const HeldPackets&) = delete;
    HeldPackets& operator=(const HeldPackets&) = delete;
    ~HeldPackets() { clear(); }

    bool empty() const { return stretches_.empty(); }
    std::uint64_t bytes() const { return charged_bytes_; }

    // The packet takes `psns`, as a READ request takes those of its responses.
    Outcome hold(const wire::Packet& packet, std::uint32_t psns, HoldBuffers& buffers);
    // The packet with this PSN, or null. It lasts until the buffers are recycled.
    const wire::Packet* take(Psn next, HoldBuffers& buffers);
    void clear();

    void note_duplicate(Psn psn) { duplicate_ = psn; }
    // Fills in what is held after `receipt.next`.
    void describe(wire::Receipt& receipt, std::size_t most_ranges);

private:
    static constexpr std::size_t most_gaps = 4096;

    struct Stretch {
        Psn first;
        Psn end;
        std::list<HeldPacket> packets;
    };

    bool copy_to_spare(const wire::Packet& packet, HoldBuffers& buffers);
    void refund(std::uint64_t bytes);

    HoldQuota* quota_;
    std::uint64_t charged_bytes_ = 0;
    std::optional<Psn> duplicate_;   // the latest, until it has been reported
    std::deque<Stretch> stretches_;  // in PSN order, with gaps between them
};

}  // namespace uroce
