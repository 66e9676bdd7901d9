// One pair of queues of a DPDK Ethernet device.
#pragma once

#include <array>

#include "ports/port.hpp"
#include "ports/refusals.hpp"

struct rte_mbuf;
struct rte_mempool;

namespace uroce {

class EthdevPort final : public Port {
public:
    // How a blocked dataplane learns of a frame.
    enum class Waking { own_frames_only, by_interrupt, by_looking };

    EthdevPort(std::uint16_t device, std::uint16_t queue, rte_mempool& pool, Waking waking);

    std::uint64_t dropped_frames() const { return refusals_.dropped(); }

    std::span<const Frame> receive() override;
    void release_received() override;
    double receive_fill() override;
    std::span<Frame> transmit_buffers() override;
    void transmit(std::size_t count) override;
    int wake_descriptor() const override { return interrupt_; }
    Time prepare_to_block(bool wants_room, Time idle_for) override;
    void resume() override;

private:
    void send_waiting();

    std::uint16_t device_;
    std::uint16_t queue_;
    rte_mempool& pool_;
    bool loops_back_;
    int interrupt_ = -1;
    std::uint16_t receive_ring_frames_ = 0;  // 0 if the driver does not say

    std::uint16_t received_count_ = 0;
    std::array<rte_mbuf*, burst_frames> received_{};
    std::array<Frame, burst_frames> received_frames_{};

    // The first `spare_missing_` have been sent, and are allocated again before the next offer.
    std::uint32_t spare_missing_ = burst_frames;
    std::array<rte_mbuf*, burst_frames> spare_{};
    std::array<Frame, burst_frames> spare_frames_{};

    // Frames that the device has not taken yet.
    std::span<rte_mbuf*> waiting_;
    std::array<rte_mbuf*, burst_frames> outgoing_{};
    Refusals refusals_;
};

}  // namespace uroce
