#include "ports/kernel/xdp_port.hpp"

#include "ports/kernel/packet_sender.hpp"

namespace uroce {
namespace {

// Beyond so many queues, the rings shrink to save locked memory, but still hold two windows.
constexpr unsigned most_full_rings = 8;
constexpr std::uint32_t least_shrunk_frames = 512;

}  // namespace

XdpPort::XdpPort(unsigned interface, const PortSpec& spec)
    : SocketPort(std::make_unique<PacketSender>(interface, spec)),
      interface_(interface),
      ring_frames_(spec.receive_ring_frames),
      program_(interface) {}

void XdpPort::follow(const InterfaceFacts& facts) {
    SocketPort::follow(facts);
    program_.set_addresses(facts.addresses);
    const std::uint32_t share =
        ring_frames_ * most_full_rings / std::max(facts.receive_queues, most_full_rings);
    const std::uint32_t frames =
        std::max(std::bit_floor(share), std::min(ring_frames_, least_shrunk_frames));
    for (auto queue = static_cast<unsigned>(queues_.size()); queue < facts.receive_queues;
         ++queue) {
        const int socket = queues_.emplace_back(interface_, queue, frames).socket();
        watch(socket);
        program_.deliver(queue, socket);
    }
}

std::uint64_t XdpPort::missed_frames() {
    std::uint64_t missed = 0;
    for (const XdpQueue& queue : queues_) missed += queue.missed_frames();
    return missed;
}

// The queue after the one that fills a burst begins the next.
std::span<const Frame> XdpPort::receive_burst() {
    std::size_t count = 0;
    for (std::size_t left = queues_.size(); left != 0 && count != received_.size(); --left) {
        count += queues_[next_queue_].receive(std::span(received_).subspan(count));
        if (++next_queue_ == queues_.size()) next_queue_ = 0;
    }
    has_backlog_ = count == received_.size();
    return std::span(received_).first(count);
}

double XdpPort::receive_fill() {
    double fullest = 0;
    for (const XdpQueue& queue : queues_) fullest = std::max(fullest, queue.fill());
    return fullest;
}

void XdpPort::release_received() {
    for (XdpQueue& queue : queues_) queue.release_received();
}

}  // namespace uroce
