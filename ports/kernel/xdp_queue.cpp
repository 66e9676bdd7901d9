#include "ports/kernel/xdp_queue.hpp"

#include <sys/socket.h>

#include <atomic>
#include <thread>

#include "common/os/clock.hpp"
#include "common/os/errors.hpp"
#include "common/os/interface_name.hpp"

namespace uroce {

using namespace std::chrono_literals;

XdpQueue::XdpQueue(unsigned interface, unsigned queue, std::uint32_t frames) : pages_(frames) {
    // The kernel takes a moment to free the queue of a link that has just ended.
    const Time deadline = monotonic_now() + 3s;
    while (const int error = open_socket(interface, queue)) {
        if (error != EBUSY || monotonic_now() > deadline) throw_errno("open an XDP socket", error);
        std::this_thread::sleep_for(20ms);
    }
    for (std::size_t i = 0; i < pages_.size(); ++i) held_buffers_.push_back(i * sizeof(Page));
    give_to_kernel();
}

// Returns an errno, or 0.
int XdpQueue::open_socket(unsigned interface, unsigned queue) {
    umem_.reset();
    const auto frames = static_cast<std::uint32_t>(pages_.size());
    const xsk_umem_config memory{.fill_size = frames, .comp_size = 1, .frame_size = sizeof(Page)};
    xsk_umem* umem = nullptr;
    if (const int result = xsk_umem__create(&umem, pages_.data(), pages_.size() * sizeof(Page),
                                            &empty_ring_, &unused_sent_ring_, &memory)) {
        return -result;
    }
    umem_.reset(umem);

    const std::string name = interface_name(interface);
    if (name.empty()) return errno;
    // Without a copy, all of the queue's traffic would need our buffers, and stop when the link
    // did.
    const xsk_socket_config rings{.rx_size = frames,
                                  .libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD,
                                  .bind_flags = XDP_COPY};
    xsk_socket* socket = nullptr;
    const int result =
        xsk_socket__create(&socket, name.c_str(), queue, umem, &receive_ring_, nullptr, &rings);
    socket_.reset(socket);
    return -result;
}

std::uint64_t XdpQueue::missed_frames() const {
    xdp_statistics counts{};
    socklen_t size = sizeof counts;
    ::getsockopt(socket(), SOL_XDP, XDP_STATISTICS, &counts, &size);
    return counts.rx_dropped + counts.rx_ring_full;
}

std::size_t XdpQueue::receive(std::span<Frame> frames) {
    std::uint32_t first = 0;
    const std::uint32_t count =
        xsk_ring_cons__peek(&receive_ring_, static_cast<std::uint32_t>(frames.size()), &first);
    for (std::uint32_t i = 0; i < count; ++i) {
        const xdp_desc& frame = *xsk_ring_cons__rx_desc(&receive_ring_, first + i);
        held_buffers_.push_back(frame.addr);
        frames[i] = {reinterpret_cast<std::byte*>(pages_.data()) + frame.addr, frame.len};
    }
    return count;
}

double XdpQueue::fill() const {
    const std::uint32_t produced =
        std::atomic_ref(*receive_ring_.producer).load(std::memory_order_relaxed);
    return static_cast<double>(produced - *receive_ring_.consumer) / receive_ring_.size;
}

void XdpQueue::release_received() {
    if (held_buffers_.empty()) return;
    xsk_ring_cons__release(&receive_ring_, static_cast<std::uint32_t>(held_buffers_.size()));
    give_to_kernel();
}

// The ring has a place for every buffer, but the kernel may show a frame a moment before it shows
// that the buffer's place is free.
void XdpQueue::give_to_kernel() {
    const auto count = static_cast<std::uint32_t>(held_buffers_.size());
    std::uint32_t next = 0;
    while (xsk_ring_prod__reserve(&empty_ring_, count, &next) != count) std::this_thread::yield();
    for (const std::uint64_t buffer : held_buffers_)
        *xsk_ring_prod__fill_addr(&empty_ring_, next++) = buffer;
    xsk_ring_prod__submit(&empty_ring_, count);
    held_buffers_.clear();
}

}  // namespace uroce
