// The RoCE frames of a kernel interface, through an AF_XDP socket on each of its receive queues.
// They never reach the kernel's network stack.
//
// Frames leave through a packet socket. An XDP socket can send no batches, and is tied to one
// transmit queue whatever a frame's priority.
#pragma once

#include <deque>

#include "common/net/port_spec.hpp"
#include "ports/kernel/socket_port.hpp"
#include "ports/kernel/xdp_program.hpp"
#include "ports/kernel/xdp_queue.hpp"

namespace uroce {

class XdpPort final : public SocketPort {
public:
    // A frame shares one page with what the kernel keeps beside it.
    static constexpr std::uint32_t max_mtu = 3498;

    XdpPort(unsigned interface, const PortSpec& spec);

    // Throws if a queue cannot be served.
    void follow(const InterfaceFacts& facts) override;
    std::uint64_t missed_frames() override;
    void release_received() override;
    double receive_fill() override;

private:
    std::span<const Frame> receive_burst() override;

    unsigned interface_;
    std::uint32_t ring_frames_;
    XdpProgram program_;
    std::deque<XdpQueue> queues_;
    std::size_t next_queue_ = 0;
    std::array<Frame, max_burst_frames> received_{};
};

}  // namespace uroce
