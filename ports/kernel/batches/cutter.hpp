// Makes a burst of the frames that were, or would have been, on the wire, from what a socket gives.
//
// The ICRC covers the IPv4 id, but a batch shows only its first packet's, and a UDP socket none.
// Where the likely id does not fit a packet's ICRC, the one that does is worked out. A damaged
// packet passes if its damage looks like another id, so the fewer ids are possible the better.
#pragma once

#include <memory>

#include "ports/kernel/batches/envelope.hpp"
#include "ports/kernel/batches/frame_buffers.hpp"

namespace uroce {

struct ReceivedBatch {
    Envelope envelope;
    std::span<const std::byte> rest;  // the packets that are still to be cut off
    std::uint32_t packet_bytes;
    std::uint16_t likely_id;  // of the next
};

class Cutter {
public:
    // Only uroce sends batches, and their ids are small. A lone packet may come from any stack.
    enum class Ids { of_batches, of_any_sender };

    explicit Cutter(Ids ids) : ids_(ids) {}

    void begin_burst() { count_ = used_bytes_ = 0; }
    bool has_room() const { return count_ != frames_.size() && used_bytes_ < enough_burst_bytes; }
    std::span<const Frame> frames() const { return std::span(frames_).first(count_); }

    // A frame that needs no cutting stays where it is.
    void add(const Frame& frame) { frames_[count_++] = frame; }
    // Cuts off packets while there is room. True once none is left.
    bool cut(ReceivedBatch& batch);

private:
    struct Sender {
        Gid address;
        std::uint64_t small_ids;  // in a row
    };

    Sender& sender_at(const Gid& address);
    bool restore_id(const Envelope& envelope, std::uint32_t payload_bytes, std::uint32_t icrc_error,
                    Sender& sender) const;

    Ids ids_;
    std::unique_ptr<FrameBuffers> buffers_ = std::make_unique_for_overwrite<FrameBuffers>();
    std::array<Frame, max_burst_frames> frames_{};
    std::uint32_t count_ = 0;
    std::uint32_t used_bytes_ = 0;
    std::array<Sender, 256> senders_{};  // by the last byte of the address
};

// Finds the size of a batch's packets from their ICRCs, for a kernel that does not tell it. Gives 0
// for a frame that holds one packet, or that could be read in two ways.
std::uint32_t infer_packet_bytes(const Frame& frame);

}  // namespace uroce
