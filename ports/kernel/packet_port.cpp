#include "ports/kernel/packet_port.hpp"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>

#include "common/os/sockets.hpp"
#include "ports/kernel/filters/filters.hpp"

namespace uroce {
namespace {

constexpr std::uint32_t block_bytes = 128 << 10;
constexpr std::uint32_t slot_bytes = 4352, slots_per_block = block_bytes / slot_bytes;
static_assert(slot_bytes >= 2 * TPACKET2_HDRLEN + wire::max_frame_bytes);

constexpr int wanted_send_buffer_bytes = 1 << 20;

}  // namespace

// The socket hears nothing until it is bound, by when it has its filter.
PacketPort::PacketPort(unsigned interface, std::uint32_t receive_ring_frames)
    : socket_(checked_fd(::socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                         "open a packet socket")) {
    attach_filter(socket_, packet_filter);
    try_option(socket_, SOL_PACKET, PACKET_IGNORE_OUTGOING, 1);
    try_option(socket_, SOL_SOCKET, SO_SNDBUF, wanted_send_buffer_bytes);
    map_ring(receive_ring_frames);
    if (!try_bind(socket_, sockaddr_ll{AF_PACKET, htons(ETH_P_ALL), static_cast<int>(interface)})) {
        throw_errno("bind a packet socket to the interface");
    }
    for (std::size_t i = 0; i < burst_frames; ++i) {
        messages_[i].msg_hdr = {.msg_iov = &contents_[i], .msg_iovlen = 1};
    }
}

void PacketPort::map_ring(std::uint32_t frames) {
    const std::uint32_t blocks = (frames + slots_per_block - 1) / slots_per_block;
    const tpacket_req shape{block_bytes, blocks, slot_bytes, blocks * slots_per_block};
    set_option(socket_, SOL_PACKET, PACKET_VERSION, int{TPACKET_V2}, "choose the ring's layout");
    set_option(socket_, SOL_PACKET, PACKET_RX_RING, shape, "make the receive ring");
    ring_ = Mapping::shared(socket_.get(), std::size_t{blocks} * block_bytes);
    if (!ring_) throw_errno("map the receive ring");
    for (std::size_t i = 0; i < shape.tp_frame_nr; ++i) {
        const std::size_t at = i / slots_per_block * block_bytes + i % slots_per_block * slot_bytes;
        slots_.push_back(reinterpret_cast<tpacket2_hdr*>(ring_.data() + at));
    }
}

// Reading the kernel's count clears it.
std::uint64_t PacketPort::missed_frames() {
    tpacket_stats counts{};
    socklen_t size = sizeof counts;
    ::getsockopt(socket_.get(), SOL_PACKET, PACKET_STATISTICS, &counts, &size);
    return missed_ += counts.tp_drops;
}

std::span<const Frame> PacketPort::receive() {
    if (!waiting_.empty()) send_waiting();
    for (received_count_ = 0; received_count_ < burst_frames; ++received_count_) {
        tpacket2_hdr& header = slot(received_count_);
        if (!is_filled(header)) break;
        received_[received_count_] = {reinterpret_cast<std::byte*>(&header) + header.tp_mac,
                                      header.tp_snaplen};
    }
    has_backlog_ = received_count_ == burst_frames;
    return std::span(received_).first(received_count_);
}

bool PacketPort::is_filled(tpacket2_hdr& header) {
    return (std::atomic_ref(header.tp_status).load(std::memory_order_acquire) & TP_STATUS_USER) !=
           0;
}

// The kernel fills slots in order, so a binary search finds the first that is empty.
double PacketPort::receive_fill() {
    std::size_t filled = 0;
    for (std::size_t step = std::bit_floor(slots_.size()); step != 0; step /= 2) {
        if (filled + step <= slots_.size() && is_filled(slot(filled + step - 1))) filled += step;
    }
    return static_cast<double>(filled) / static_cast<double>(slots_.size());
}

void PacketPort::release_received() {
    for (std::size_t i = 0; i < received_count_; ++i) {
        std::atomic_ref(slot(i).tp_status).store(TP_STATUS_KERNEL, std::memory_order_release);
    }
    next_ = (next_ + received_count_) % slots_.size();
}

std::span<Frame> PacketPort::transmit_buffers() {
    return waiting_.empty() ? buffers_.frames : std::span<Frame>();
}

void PacketPort::transmit(std::size_t count) {
    std::size_t filled = 0;
    for (const Frame& frame : std::span(buffers_.frames).first(count)) {
        if (frame.length != 0) contents_[filled++] = {frame.data, frame.length};
    }
    waiting_ = std::span(messages_).first(filled);
    send_waiting();
}

Time PacketPort::prepare_to_block(bool wants_room, Time /*idle_for*/) {
    if (!waiting_.empty()) return Refusals::retry_interval;
    return wants_room ? Time{} : never;
}

void PacketPort::send_waiting() {
    const auto send = [this] {
        return ::sendmmsg(socket_.get(), waiting_.data(), static_cast<unsigned>(waiting_.size()),
                          0);
    };
    while (!waiting_.empty()) {
        int done = send();
        // The socket reports once more that the interface was down, even if it is up again.
        if (done < 0 && errno == ENETDOWN) done = send();
        if (done > 0) {
            refusals_.note_progress();
        } else if ((errno == EAGAIN || errno == ENOBUFS) && !refusals_.is_hopeless()) {
            return;
        } else {
            done = 1;
            refusals_.note_dropped(1);
        }
        waiting_ = waiting_.subspan(done);
    }
}

}  // namespace uroce
