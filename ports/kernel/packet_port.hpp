// The RoCE frames of a kernel interface, through an AF_PACKET socket. The kernel sees them too.
//
// DPDK's driver for these sockets will not do on a shared interface: starting it needs
// CAP_NET_ADMIN and turns promiscuous mode off, and it can neither filter nor wake a sleeper.
#pragma once

#include <sys/socket.h>

#include <vector>

#include "common/os/mapping.hpp"
#include "common/os/unique_fd.hpp"
#include "ports/kernel/socket_port.hpp"

struct tpacket2_hdr;

namespace uroce {

class PacketPort final : public SocketPort {
public:
    PacketPort(unsigned interface, std::uint32_t receive_ring_frames);

    std::uint64_t missed_frames() override;

    std::span<const Frame> receive() override;
    void release_received() override;
    double receive_fill() override;
    std::span<Frame> transmit_buffers() override;
    void transmit(std::size_t count) override;
    int wake_descriptor() const override { return socket_.get(); }
    Time prepare_to_block(bool wants_room, Time idle_for) override;

private:
    void map_ring(std::uint32_t frames);
    tpacket2_hdr& slot(std::size_t ahead) const { return *slots_[(next_ + ahead) % slots_.size()]; }
    static bool is_filled(tpacket2_hdr& header);
    void send_waiting();

    UniqueFd socket_;
    Mapping ring_;
    std::vector<tpacket2_hdr*> slots_;
    std::size_t next_ = 0;
    std::size_t received_count_ = 0;
    std::array<Frame, burst_frames> received_{};
    std::uint64_t missed_ = 0;

    OwnBuffers buffers_;
    std::array<iovec, burst_frames> contents_{};
    std::array<mmsghdr, burst_frames> messages_{};
    std::span<mmsghdr> waiting_;
};

}  // namespace uroce
