// The transmit half of a port on a kernel interface. It gathers frames into batches, and keeps
// those that the kernel has no room for yet.
#pragma once

#include <sys/socket.h>

#include <memory>

#include "common/os/unique_fd.hpp"
#include "ports/kernel/batches/envelope.hpp"
#include "ports/kernel/batches/frame_buffers.hpp"
#include "ports/refusals.hpp"

namespace uroce {

class BatchSender {
public:
    virtual ~BatchSender() = default;

    // While no frame is being sent. A kernel that has refused a batch gets another chance.
    void follow(std::uint32_t mtu) { longest_batched_frame_ = wire::ethernet_bytes + mtu; }

    // As in Port. There are no buffers while frames wait.
    std::span<Frame> buffers();
    void send(std::size_t count);
    bool has_waiting() const { return !waiting_.empty(); }
    void send_waiting();

    // From any thread.
    std::uint64_t dropped_frames() const { return refusals_.dropped(); }
    std::uint64_t batches() const { return batches_.load(std::memory_order_relaxed); }

protected:
    // What a socket is set to, and so what the messages of one system call have in common.
    struct Lane {
        std::uint8_t socket;
        std::uint8_t traffic_class;
        std::uint8_t priority;
        bool operator==(const Lane&) const = default;
    };

    // `number` is below max_burst_frames, and tells the messages of one call apart. `pieces` has
    // room for one more than the frames.
    struct Draft {
        std::size_t number;
        std::span<const Frame> frames;
        iovec* pieces;
    };

    virtual Lane lane_of(const Frame& frame) const = 0;
    virtual msghdr compose(const Draft& draft) = 0;
    virtual const UniqueFd& socket_set_to(const Lane& lane) = 0;

    // Lists what lies behind the frames' envelopes, and returns its length.
    static std::uint32_t list_payloads(std::span<const Frame> frames, iovec* pieces);
    static void set_send_buffer(const UniqueFd& socket, std::uint32_t ring_frames);
    static void set_priority(const UniqueFd& socket, std::uint8_t priority);

private:
    std::size_t batch_length(std::span<const Frame> frames) const;
    std::size_t compose_messages(const Lane& lane);

    bool burst_goes_singly_ = false;
    std::uint32_t longest_batched_frame_ = 0;
    std::unique_ptr<FrameBuffers> memory_ = std::make_unique_for_overwrite<FrameBuffers>();
    std::array<Frame, max_burst_frames> frames_{};
    std::span<const Frame> waiting_;
    std::array<mmsghdr, max_burst_frames> messages_{};
    std::array<std::size_t, max_burst_frames> frames_in_{};  // each message
    std::array<iovec, 2 * max_burst_frames> pieces_{};
    Refusals refusals_;
    std::atomic<std::uint64_t> batches_{0};
};

}  // namespace uroce
