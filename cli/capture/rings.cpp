#include "cli/capture/rings.hpp"

#include "cli/failure.hpp"

namespace uroce::cli {

CaptureRings::CaptureRings(int memfd, const abi::CaptureLayout& layout)
    : memory_(
          Mapping::shared(memfd, layout.total_bytes(), 0, PROT_READ | PROT_WRITE, MAP_POPULATE)) {
    if (!memory_) throw system_failure("cannot map the capture's buffer");
    for (unsigned core = 0; core < layout.ring_count; ++core)
        sources_.push_back({abi::CaptureRing(memory_.data(), layout, core)});
}

void CaptureRings::look() {
    dropped_frames_ = 0;
    for (Source& source : sources_) {
        source.seen_written = source.ring.cursors().written.load(std::memory_order_acquire);
        dropped_frames_ += source.ring.cursors().dropped_frames.load(std::memory_order_relaxed);
    }
}

// A core publishes a frame before anyone can answer it. So once an answer has been seen, a fresh
// look at the other rings finds what it answers, and that comes out first.
std::optional<abi::CaptureRecord> CaptureRings::take(std::string& bytes) {
    Source* oldest = nullptr;
    abi::CaptureRecord record{};
    bool is_behind = false;
    for (Source& source : sources_) {
        if (source.read < source.seen_written) {
            is_behind = true;
        } else if (source.read == source.ring.cursors().written.load(std::memory_order_acquire)) {
            continue;
        }
        abi::CaptureRecord first{};
        source.ring.load(source.read, &first, sizeof first);
        if (oldest != nullptr && first.unix_time_ns >= record.unix_time_ns) continue;
        oldest = &source;
        record = first;
    }
    if (!is_behind || oldest == nullptr) return std::nullopt;
    if (record.kept_bytes > abi::max_snap_bytes) throw Failure("the capture's buffer is damaged");

    bytes.resize(record.kept_bytes);
    oldest->ring.load(oldest->read + sizeof record, bytes.data(), bytes.size());
    oldest->read += sizeof record + bytes.size();
    oldest->ring.cursors().read.store(oldest->read, std::memory_order_release);
    return record;
}

}  // namespace uroce::cli
