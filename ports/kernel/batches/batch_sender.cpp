#include "ports/kernel/batches/batch_sender.hpp"

#include "common/os/sockets.hpp"

namespace uroce {

static_assert(max_burst_frames <= max_batch_packets);

std::span<Frame> BatchSender::buffers() {
    if (has_waiting()) return {};
    burst_goes_singly_ = false;
    for (std::size_t i = 0; i < frames_.size(); ++i)
        frames_[i] = {.data = &memory_->bytes[i * FrameBuffers::stride], .packable = i != 0};
    return frames_;
}

void BatchSender::send(std::size_t count) {
    const auto is_empty = [](const Frame& frame) { return frame.length == 0; };
    waiting_ = {frames_.begin(),
                std::remove_if(frames_.begin(), frames_.begin() + count, is_empty)};
    send_waiting();
}

void BatchSender::send_waiting() {
    while (has_waiting()) {
        const Lane lane = lane_of(waiting_.front());
        const auto count = static_cast<unsigned>(compose_messages(lane));
        const int sent = ::sendmmsg(socket_set_to(lane).get(), messages_.data(), count, 0);
        if (sent > 0) {
            refusals_.note_progress();
            for (const std::size_t frames : std::span(frames_in_).first(sent)) {
                waiting_ = waiting_.subspan(frames);
                if (frames > 1) batches_.store(batches() + 1, std::memory_order_relaxed);
            }
        } else if ((errno == EAGAIN || errno == ENOBUFS) && !refusals_.is_hopeless()) {
            return;
        } else if (errno == EINVAL && frames_in_[0] > 1) {
            longest_batched_frame_ = 0;  // the kernel is too old
        } else if (errno == EIO && frames_in_[0] > 1) {
            burst_goes_singly_ = true;  // this route has IPsec, or no checksum offload
        } else {
            refusals_.note_dropped(frames_in_[0]);
            waiting_ = waiting_.subspan(frames_in_[0]);
        }
    }
}

std::size_t BatchSender::compose_messages(const Lane& lane) {
    std::size_t count = 0;
    iovec* pieces = pieces_.data();
    for (std::span rest = waiting_; !rest.empty() && lane_of(rest.front()) == lane; ++count) {
        const std::size_t frames = frames_in_[count] = batch_length(rest);
        messages_[count].msg_hdr = compose({count, rest.first(frames), pieces});
        pieces += frames + 1;
        rest = rest.subspan(frames);
    }
    return count;
}

// The kernel checks a lone frame against the MTU, but not always those of a batch.
std::size_t BatchSender::batch_length(std::span<const Frame> frames) const {
    const Frame& first = frames.front();
    if (burst_goes_singly_ || first.length > longest_batched_frame_ || !Envelope::is_around(first))
        return 1;
    const Envelope envelope(first.data);
    const std::size_t most =
        std::min<std::size_t>(frames.size(), max_batch_bytes / (first.length - envelope.bytes()));
    std::size_t count = 1;
    while (count < most && frames[count - 1].length == first.length &&
           frames[count].length <= first.length && frames[count].priority == first.priority &&
           envelope.is_like(Envelope(frames[count].data))) {
        ++count;
    }
    return count;
}

std::uint32_t BatchSender::list_payloads(std::span<const Frame> frames, iovec* pieces) {
    const std::uint32_t envelope_bytes = Envelope(frames.front().data).bytes();
    std::uint32_t total = 0;
    for (const Frame& frame : frames) {
        *pieces++ = {frame.data + envelope_bytes, frame.length - envelope_bytes};
        total += frame.length - envelope_bytes;
    }
    return total;
}

// The kernel doubles this for its own overhead, and keeps it within net.core.wmem_max.
void BatchSender::set_send_buffer(const UniqueFd& socket, std::uint32_t ring_frames) {
    try_option(socket, SOL_SOCKET, SO_SNDBUF, static_cast<int>(ring_frames * 1024));
}

// The highest priority needs a capability.
void BatchSender::set_priority(const UniqueFd& socket, std::uint8_t priority) {
    if (!try_option(socket, SOL_SOCKET, SO_PRIORITY, int{priority}))
        try_option(socket, SOL_SOCKET, SO_PRIORITY, priority - 1);
}

}  // namespace uroce
