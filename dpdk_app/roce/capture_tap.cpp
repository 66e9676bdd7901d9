#include "dpdk_app/roce/capture_tap.hpp"

#include <utility>

namespace uroce {

bool CaptureTap::add(const Frame& frame, abi::Direction direction, Time unix_time) {
    const std::uint32_t kept_bytes = std::min(frame.length, snap_bytes_);
    if (!has_room(sizeof(abi::CaptureRecord) + kept_bytes)) {
        ++dropped_;
        ++dropped_since_record_;
        return false;
    }
    const abi::CaptureRecord record{.unix_time_ns = static_cast<std::uint64_t>(unix_time.count()),
                                    .dropped_before = std::exchange(dropped_since_record_, 0),
                                    .frame_bytes = frame.length,
                                    .kept_bytes = kept_bytes,
                                    .direction = direction,
                                    .core = core_};
    ring_.store(written_, &record, sizeof record);
    ring_.store(written_ + sizeof record, frame.data, kept_bytes);
    written_ += sizeof record + kept_bytes;
    return true;
}

void CaptureTap::publish() {
    ring_.cursors().written.store(written_, std::memory_order_release);
    ring_.cursors().dropped_frames.store(dropped_, std::memory_order_relaxed);
}

bool CaptureTap::has_room(std::size_t bytes) {
    const auto fits = [&] { return written_ - known_read_ <= ring_.capacity() - bytes; };
    if (fits()) return true;
    known_read_ = ring_.cursors().read.load(std::memory_order_acquire);
    return fits();
}

}  // namespace uroce
