#include "ports/kernel/xdp_port.hpp"

#include <net/if.h>
#include <sys/socket.h>

#include <thread>

#include "common/os/errors.hpp"

namespace uroce {

using namespace std::chrono_literals;

XdpPort::XdpPort(unsigned interface, std::uint32_t receive_ring_frames,
                 std::uint32_t transmit_ring_frames)
    : program_(interface), pages_(receive_ring_frames + transmit_ring_frames) {
    // The kernel takes a moment to free the queue of a link that has just ended.
    const Time deadline = monotonic_now() + 3s;
    while (const int error = open_socket(interface, receive_ring_frames, transmit_ring_frames)) {
        if (error != EBUSY || monotonic_now() > deadline) throw_errno("open an XDP socket", error);
        std::this_thread::sleep_for(20ms);
    }
    for (std::size_t i = 0; i < pages_.size(); ++i) spare_.push_back(i * sizeof(Page));
    give_to_kernel(std::span(spare_).subspan(transmit_ring_frames));
    spare_.resize(transmit_ring_frames);
    program_.deliver_to(descriptor_);
}

// Returns an errno, or 0.
int XdpPort::open_socket(unsigned interface, std::uint32_t receive_frames,
                         std::uint32_t transmit_frames) {
    umem_.reset();
    const xsk_umem_config memory{receive_frames, transmit_frames, sizeof(Page)};
    xsk_umem* umem = nullptr;
    if (const int result = xsk_umem__create(&umem, pages_.data(), pages_.size() * sizeof(Page),
                                            &empty_ring_, &sent_ring_, &memory)) {
        return -result;
    }
    umem_.reset(umem);

    std::array<char, IF_NAMESIZE> name{};
    if (::if_indextoname(interface, name.data()) == nullptr) return errno;
    const xsk_socket_config rings{.rx_size = receive_frames,
                                  .tx_size = transmit_frames,
                                  .libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD};
    xsk_socket* socket = nullptr;
    const int result =
        xsk_socket__create(&socket, name.data(), 0, umem, &receive_ring_, &transmit_ring_, &rings);
    socket_.reset(socket);
    if (result == 0) descriptor_ = xsk_socket__fd(socket);
    return -result;
}

std::uint64_t XdpPort::missed_frames() {
    xdp_statistics counts{};
    socklen_t size = sizeof counts;
    ::getsockopt(descriptor_, SOL_XDP, XDP_STATISTICS, &counts, &size);
    return counts.rx_dropped + counts.rx_ring_full;
}

std::span<const Frame> XdpPort::receive() {
    if (!stuck_ && has_unsent()) send_unsent();
    std::uint32_t first = 0;
    received_count_ = xsk_ring_cons__peek(&receive_ring_, burst_frames, &first);
    for (std::uint32_t i = 0; i < received_count_; ++i) {
        const xdp_desc& frame = *xsk_ring_cons__rx_desc(&receive_ring_, first + i);
        received_buffers_[i] = frame.addr;
        received_[i] = {at(frame.addr), frame.len};
    }
    has_backlog_ = received_count_ == burst_frames;
    return std::span(received_).first(received_count_);
}

double XdpPort::receive_fill() {
    const std::uint32_t produced =
        std::atomic_ref(*receive_ring_.producer).load(std::memory_order_relaxed);
    return static_cast<double>(produced - *receive_ring_.consumer) / receive_ring_.size;
}

void XdpPort::release_received() {
    xsk_ring_cons__release(&receive_ring_, received_count_);
    give_to_kernel(std::span(received_buffers_).first(received_count_));
}

// The ring has a place for every receive buffer, but the kernel may show a frame a moment before it
// shows that the buffer's place is free.
void XdpPort::give_to_kernel(std::span<const std::uint64_t> buffers) {
    const auto count = static_cast<std::uint32_t>(buffers.size());
    std::uint32_t next = 0;
    while (xsk_ring_prod__reserve(&empty_ring_, count, &next) != count) std::this_thread::yield();
    for (const std::uint64_t buffer : buffers) {
        *xsk_ring_prod__fill_addr(&empty_ring_, next++) = buffer;
    }
    xsk_ring_prod__submit(&empty_ring_, count);
}

std::span<Frame> XdpPort::transmit_buffers() {
    if (stuck_) send_unsent();
    offered_floor_ = stuck_;
    if (stuck_) return floor_.frames;
    reclaim_sent();
    const auto count = std::min<std::size_t>(
        {spare_.size(), xsk_prod_nb_free(&transmit_ring_, burst_frames), burst_frames});
    if (count == 0 && refusals_.is_hopeless()) {
        offered_floor_ = true;
        return floor_.frames;
    }
    for (std::size_t i = 0; i < count; ++i) offered_[i].data = at(spare_[spare_.size() - 1 - i]);
    return std::span(offered_).first(count);
}

void XdpPort::transmit(std::size_t count) {
    if (offered_floor_) {
        const auto is_filled = [](const Frame& frame) { return frame.length != 0; };
        return refusals_.note_dropped(
            std::count_if(floor_.frames.begin(), floor_.frames.begin() + count, is_filled));
    }
    spare_.resize(spare_.size() - count);
    std::uint32_t filled = 0;
    for (const Frame& frame : std::span(offered_).first(count)) {
        const auto buffer = static_cast<std::uint64_t>(frame.data - at(0));
        std::uint32_t place = 0;
        if (frame.length != 0 && xsk_ring_prod__reserve(&transmit_ring_, 1, &place) == 1) {
            *xsk_ring_prod__tx_desc(&transmit_ring_, place) = {buffer, frame.length};
            ++filled;
        } else {
            spare_.push_back(buffer);
        }
    }
    xsk_ring_prod__submit(&transmit_ring_, filled);
    if (filled != 0) send_unsent();
}

Time XdpPort::prepare_to_block(bool wants_room, Time /*idle_for*/) {
    return wants_room || (!stuck_ && has_unsent()) ? Refusals::retry_interval : never;
}

bool XdpPort::has_unsent() const {
    return std::atomic_ref(*transmit_ring_.consumer).load(std::memory_order_relaxed) !=
           transmit_ring_.cached_prod;
}

void XdpPort::send_unsent() {
    // EBUSY is for a frame that the driver took and dropped.
    const bool moved = ::send(descriptor_, nullptr, 0, MSG_DONTWAIT) == 0;
    if (!moved && errno == EBUSY) refusals_.note_dropped(1);
    reclaim_sent();
    stuck_ = has_unsent() && refusals_.is_hopeless();
}

void XdpPort::reclaim_sent() {
    std::uint32_t first = 0;
    const std::uint32_t count = xsk_ring_cons__peek(&sent_ring_, sent_ring_.size, &first);
    if (count == 0) return;
    for (std::uint32_t i = 0; i < count; ++i) {
        spare_.push_back(*xsk_ring_cons__comp_addr(&sent_ring_, first + i));
    }
    xsk_ring_cons__release(&sent_ring_, count);
    refusals_.note_progress();
}

}  // namespace uroce
