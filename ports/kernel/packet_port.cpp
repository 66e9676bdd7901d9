#include "ports/kernel/packet_port.hpp"

#include <sys/utsname.h>

#include "ports/kernel/filters/filters.hpp"
#include "ports/kernel/packet_sender.hpp"

namespace uroce {
namespace {

// Each of these slots takes 73 KiB of the kernel's memory.
constexpr std::uint32_t frames_per_batch_slot = 4, most_batch_slots = 1024;

// Before Linux 6.2, a socket that asks for virtio headers loses every batch.
bool kernel_describes_batches() {
    utsname system{};
    ::uname(&system);
    return ::strverscmp(system.release, "6.2") >= 0;
}

}  // namespace

PacketPort::PacketPort(unsigned interface, const PortSpec& spec)
    : SocketPort(std::make_unique<PacketSender>(interface, spec)),
      kernel_describes_batches_(kernel_describes_batches()),
      frames_(interface, {frame_filter, wire::max_frame_bytes, spec.receive_ring_frames,
                          kernel_describes_batches_}),
      long_batches_(interface,
                    {long_batch_filter, longest_batch_frame,
                     std::min(spec.receive_ring_frames / frames_per_batch_slot, most_batch_slots),
                     kernel_describes_batches_}) {
    watch(frames_.socket());
    watch(long_batches_.socket());
}

std::span<const Frame> PacketPort::receive_burst() {
    cutter_.begin_burst();
    while (cutter_.has_room()) {
        if (!batch_) {
            ring_ = ring_with_oldest();
            if (ring_ == nullptr) break;
            tpacket2_hdr& slot = *ring_->peek();
            const Frame frame{reinterpret_cast<std::byte*>(&slot) + slot.tp_mac, slot.tp_snaplen};
            if (const std::uint32_t packet_bytes = packet_bytes_in(frame)) {
                const Envelope envelope(frame.data);
                batch_ = {envelope,
                          {envelope.payload(), frame.data + frame.length},
                          packet_bytes,
                          envelope.id()};
            } else {
                cutter_.add({frame.data, std::min(frame.length, wire::max_frame_bytes)});
            }
        }
        if (batch_ && !cutter_.cut(*batch_)) break;
        batch_.reset();
        ring_->take();
    }
    has_backlog_ = batch_ || (!cutter_.has_room() && ring_with_oldest() != nullptr);
    return cutter_.frames();
}

// Once a frame shows in one ring, all before it show in the other. Hence the second look.
PacketRing* PacketPort::ring_with_oldest() {
    const tpacket2_hdr* batch = long_batches_.peek();
    const tpacket2_hdr* frame = frames_.peek();
    if (frame == nullptr) return batch != nullptr ? &long_batches_ : nullptr;
    if (batch == nullptr) batch = long_batches_.peek();
    const bool batch_is_older = batch != nullptr && std::pair(batch->tp_sec, batch->tp_nsec) <
                                                        std::pair(frame->tp_sec, frame->tp_nsec);
    return batch_is_older ? &long_batches_ : &frames_;
}

// 0 unless the frame is a batch, which always has a UDP checksum.
std::uint32_t PacketPort::packet_bytes_in(const Frame& frame) const {
    if (!kernel_describes_batches_) {
        const bool may_be_batch = Envelope::is_around(frame) && Envelope(frame.data).has_checksum();
        return may_be_batch ? infer_packet_bytes(frame) : 0;
    }
    const auto header = wire::load<VirtioHeader>(frame.data - sizeof(VirtioHeader));
    const bool is_batch = header.segmentation == VirtioHeader::udp_segments;
    return is_batch && Envelope::is_around(frame) ? header.segment_bytes : 0;
}

void PacketPort::release_received() {
    frames_.release_taken();
    long_batches_.release_taken();
}

}  // namespace uroce
