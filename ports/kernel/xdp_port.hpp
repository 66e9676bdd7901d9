// The RoCE frames of a kernel interface's first queue, through an AF_XDP socket. They never reach
// the kernel's network stack.
#pragma once

#include <xdp/xsk.h>

#include <memory>

#include "ports/kernel/socket_port.hpp"
#include "ports/kernel/xdp_program.hpp"

namespace uroce {

class XdpPort final : public SocketPort {
public:
    // A frame shares one page with what the kernel keeps beside it. The link must keep to this
    // MTU, because the transmit buffers are pages too.
    static constexpr std::uint32_t max_mtu = 3498;

    // The rings' sizes are powers of two.
    XdpPort(unsigned interface, std::uint32_t receive_ring_frames,
            std::uint32_t transmit_ring_frames);

    void set_addresses(std::span<const LinkAddress> addresses) override {
        program_.set_addresses(addresses);
    }
    std::uint64_t missed_frames() override;

    std::span<const Frame> receive() override;
    void release_received() override;
    double receive_fill() override;
    std::span<Frame> transmit_buffers() override;
    void transmit(std::size_t count) override;
    int wake_descriptor() const override { return descriptor_; }
    Time prepare_to_block(bool wants_room, Time idle_for) override;

private:
    struct alignas(4096) Page {
        std::array<std::byte, 4096> bytes;
    };
    struct Closer {
        void operator()(xsk_umem* umem) const { xsk_umem__delete(umem); }
        void operator()(xsk_socket* socket) const { xsk_socket__delete(socket); }
    };

    int open_socket(unsigned interface, std::uint32_t receive_frames,
                    std::uint32_t transmit_frames);
    std::byte* at(std::uint64_t offset) {
        return reinterpret_cast<std::byte*>(pages_.data()) + offset;
    }
    void give_to_kernel(std::span<const std::uint64_t> buffers);
    bool has_unsent() const;
    void send_unsent();
    void reclaim_sent();

    XdpProgram program_;
    std::vector<Page> pages_;
    xsk_ring_prod empty_ring_{};
    xsk_ring_cons receive_ring_{};
    xsk_ring_prod transmit_ring_{};
    xsk_ring_cons sent_ring_{};
    std::unique_ptr<xsk_umem, Closer> umem_;
    std::unique_ptr<xsk_socket, Closer> socket_;
    int descriptor_ = -1;

    std::uint32_t received_count_ = 0;
    std::array<std::uint64_t, burst_frames> received_buffers_{};
    std::array<Frame, burst_frames> received_{};

    std::vector<std::uint64_t> spare_;  // transmit buffers, used from the back
    std::array<Frame, burst_frames> offered_{};
    bool stuck_ = false;  // the interface has refused for too long
    bool offered_floor_ = false;
    OwnBuffers floor_;
};

}  // namespace uroce
