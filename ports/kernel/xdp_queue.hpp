// An AF_XDP socket on one of an interface's receive queues, with its buffers.
#pragma once

#include <xdp/xsk.h>

#include <memory>
#include <span>
#include <vector>

#include "common/net/frame.hpp"

namespace uroce {

class XdpQueue {
public:
    // `frames` is a power of two.
    XdpQueue(unsigned interface, unsigned queue, std::uint32_t frames);
    XdpQueue(const XdpQueue&) = delete;
    XdpQueue& operator=(const XdpQueue&) = delete;

    int socket() const { return xsk_socket__fd(socket_.get()); }
    // Fills `frames` from the front, and returns how many. They stay valid until they are released.
    std::size_t receive(std::span<Frame> frames);
    void release_received();
    double fill() const;

    // On the control thread.
    std::uint64_t missed_frames() const;

private:
    struct alignas(4096) Page {
        std::array<std::byte, 4096> bytes;
    };
    struct Closer {
        void operator()(xsk_umem* umem) const { xsk_umem__delete(umem); }
        void operator()(xsk_socket* socket) const { xsk_socket__delete(socket); }
    };

    int open_socket(unsigned interface, unsigned queue);
    void give_to_kernel();

    std::vector<Page> pages_;
    xsk_ring_prod empty_ring_{};
    xsk_ring_cons receive_ring_{};
    xsk_ring_cons unused_sent_ring_{};
    std::unique_ptr<xsk_umem, Closer> umem_;
    std::unique_ptr<xsk_socket, Closer> socket_;
    std::vector<std::uint64_t> held_buffers_;
};

}  // namespace uroce
