// Fills the caller's buffers with packets: headers, payload from programs' memory, pad and ICRC.
//
// A payload in mapped memory is copied and summed in one pass. One in copied memory is listed, so
// that a burst costs one system call, and its packet is sealed when the burst ends.
#pragma once

#include "common/net/frame.hpp"
#include "roce_engine/counters.hpp"
#include "roce_engine/transport/queue_pair.hpp"
#include "roce_engine/wire/icrc.hpp"

namespace uroce {

// Whose packet a frame holds.
struct Sender {
    QueuePair* qp;  // null for the NIC's own
    Side side;
    std::uint32_t position;  // a requester's ring index, or a responder's PSN
    bool answers_duplicate = false;
};

class Burst {
public:
    struct Slot {
        static constexpr std::uint8_t not_roce = priority_count;

        Sender sender;
        Delivery delivery;
        std::uint8_t priority;  // or not_roce
        std::uint8_t ip_offset;
        bool ipv6;
        bool sealed;
        bool faulted;  // its payload could not be read. The frames that it drops are not marked.
    };

    explicit Burst(Counters& counters) : counters_(counters) {}

    void begin(std::span<Frame> buffers) {
        frames_ = buffers.first(std::min(buffers.size(), max_burst_frames));
        count_ = 0;
    }

    std::uint32_t room() const { return static_cast<std::uint32_t>(frames_.size() - count_); }

    // A packet is opened, given its payload in order, and closed. One that is never closed is
    // overwritten by the next.
    void open(const Route& route, const wire::TransportHeaders& headers,
              std::uint32_t payload_bytes, const Sender& sender);
    void append(const std::byte* bytes, std::uint32_t length);
    void append(const Extent& extent);
    void close();

    // For a frame that is not RoCE. `write` fills a buffer and returns the length.
    template <typename Writer>
    void add_frame(Writer&& write) {
        frames_[count_].length = write(frames_[count_].data);
        slots_[count_++] = {{}, Delivery::port, Slot::not_roce, 0, false, true, false};
    }

    // Makes the copies that are listed for the closed packets. An open one is given up.
    void read_payloads() {
        copy_count_ = closed_copy_count_;
        if (copy_count_ != 0) read_listed();
    }

    // Completes the packets. From a faulted one on, its sender's frames have length 0. If it
    // answers a duplicate, that holds only for those that do too.
    void finish();

    std::span<Frame> frames() const { return frames_.first(count_); }
    const Slot& slot(std::size_t index) const { return slots_[index]; }

private:
    struct Listed {
        AddressSpace* space;
        std::size_t frame;
    };

    std::span<std::byte> covered_by_icrc(std::size_t index) const;
    bool append_mapped(const Piece& piece);
    void read_listed();
    void drop_after_fault(std::size_t index);

    Counters& counters_;
    const wire::IcrcKernel& icrc_ = wire::icrc_kernel();
    std::span<Frame> frames_;
    std::size_t count_ = 0;
    std::byte* cursor_ = nullptr;  // in the open packet
    std::uint32_t payload_bytes_ = 0;
    std::size_t copy_count_ = 0;
    std::size_t closed_copy_count_ = 0;
    std::array<Slot, max_burst_frames> slots_;
    std::array<Copy, max_copies_per_call> copies_;
    std::array<Listed, max_copies_per_call> listed_;
};

}  // namespace uroce
