// The RoCE frames of a kernel interface, through AF_PACKET sockets. The kernel sees them too.
//
// DPDK's driver for these sockets will not do on a shared interface: starting it needs
// CAP_NET_ADMIN and turns promiscuous mode off, and it can neither filter nor wake a sleeper.
#pragma once

#include "common/net/port_spec.hpp"
#include "ports/kernel/batches/cutter.hpp"
#include "ports/kernel/packet_ring.hpp"
#include "ports/kernel/socket_port.hpp"

namespace uroce {

class PacketPort final : public SocketPort {
public:
    PacketPort(unsigned interface, const PortSpec& spec);

    std::uint64_t missed_frames() override {
        return frames_.missed_frames() + long_batches_.missed_frames();
    }
    void release_received() override;
    double receive_fill() override { return std::max(frames_.fill(), long_batches_.fill()); }

private:
    std::span<const Frame> receive_burst() override;
    PacketRing* ring_with_oldest();
    std::uint32_t packet_bytes_in(const Frame& frame) const;

    const bool kernel_describes_batches_;
    // A ring's slots are of one size, and a socket's own queue is small without CAP_NET_ADMIN. So
    // what does not fit a frame's slot has a ring of its own.
    PacketRing frames_;
    PacketRing long_batches_;
    Cutter cutter_{Cutter::Ids::of_batches};
    std::optional<ReceivedBatch> batch_;  // being cut, and not yet taken from `ring_`
    PacketRing* ring_ = nullptr;
};

}  // namespace uroce
