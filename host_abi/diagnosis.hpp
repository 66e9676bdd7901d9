// The requests behind `uroce fault` and `uroce capture`, and the rings that a capture fills.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstring>
#include <span>

#include "host_abi/control.hpp"

namespace uroce::abi {

inline constexpr std::uint32_t max_qpn_or_psn = 0xffffff;
inline constexpr std::uint64_t max_delay_ns = 60'000'000'000;

// Sets the fractions of received frames to damage. With all of them 0, no frame is damaged.
struct SetFaults {
    static constexpr Operation operation = Operation::set_faults;
    using Reply = Nothing;
    static constexpr std::uint32_t any = ~std::uint32_t{0};

    double drop = 0;
    double duplicate = 0;
    double reorder = 0;
    double corrupt = 0;
    std::uint64_t seed = 0;
    double mark = 0;
    double delay = 0;
    std::uint64_t delay_ns = 0;
    // With either of these, only the RoCE packets that match are eligible.
    std::uint32_t qpn = any;
    std::uint32_t psn = any;
    std::uint64_t times = 0;  // the most frames to damage, or 0 for no limit

    bool is_on() const { return drop + duplicate + reorder + corrupt + mark + delay > 0; }
};

// The compiler vouches for no struct that has a double.
template <>
inline constexpr bool has_no_gaps<SetFaults> = sizeof(SetFaults) == 10 * sizeof(double);

struct PresentFaults {
    SetFaults faults;
    std::uint64_t damaged_frames;  // since they were set
};

template <>
inline constexpr bool has_no_gaps<PresentFaults> = sizeof(PresentFaults) == sizeof(SetFaults) + 8;

struct QueryFaults {
    static constexpr Operation operation = Operation::query_faults;
    using Reply = PresentFaults;
};

inline constexpr std::uint32_t max_captures = 8;
inline constexpr std::uint32_t max_snap_bytes = 262144;
inline constexpr std::uint32_t max_capture_ring_mib = 1024;

struct CaptureLayout {
    std::uint32_t ring_count;  // one for each core
    Padding<4> padding;
    std::uint64_t ring_bytes;  // each, with its CaptureCursors

    std::size_t total_bytes() const { return ring_count * ring_bytes; }
};

// The reply carries a memfd of rings. The link fills them until this connection closes.
struct StartCapture {
    static constexpr Operation operation = Operation::start_capture;
    using Reply = CaptureLayout;
    std::uint32_t snap_bytes;
    std::uint32_t ring_mib;
};

// Positions count bytes from the start of the capture, and never wrap.
struct CaptureCursors {
    alignas(cache_line_bytes) std::atomic<std::uint64_t> written;
    std::atomic<std::uint64_t> dropped_frames;
    alignas(cache_line_bytes) std::atomic<std::uint64_t> read;
};

enum class Direction : std::uint32_t { inbound, outbound };

// The bytes that were kept follow it, with no padding.
struct CaptureRecord {
    std::uint64_t unix_time_ns;
    std::uint64_t dropped_before;  // frames since the ring's previous record
    std::uint32_t frame_bytes;
    std::uint32_t kept_bytes;
    Direction direction;
    std::uint32_t core;
};

// A view of one core's ring. A record may run over the end, and go on at the start.
class CaptureRing {
public:
    CaptureRing(std::byte* memory, const CaptureLayout& layout, unsigned core)
        : bytes_(std::span(memory + core * layout.ring_bytes, layout.ring_bytes)
                     .subspan(sizeof(CaptureCursors))) {}

    CaptureCursors& cursors() const { return reinterpret_cast<CaptureCursors*>(bytes_.data())[-1]; }
    std::size_t capacity() const { return bytes_.size(); }

    void store(std::uint64_t position, const void* from, std::size_t length) const {
        const auto [offset, first] = split(position, length);
        std::memcpy(&bytes_[offset], from, first);
        std::memcpy(bytes_.data(), static_cast<const std::byte*>(from) + first, length - first);
    }

    void load(std::uint64_t position, void* to, std::size_t length) const {
        const auto [offset, first] = split(position, length);
        std::memcpy(to, &bytes_[offset], first);
        std::memcpy(static_cast<std::byte*>(to) + first, bytes_.data(), length - first);
    }

private:
    // Where the bytes begin, and how many of them lie before the end.
    std::pair<std::size_t, std::size_t> split(std::uint64_t position, std::size_t length) const {
        const std::size_t offset = position % capacity();
        return {offset, std::min(length, capacity() - offset)};
    }

    std::span<std::byte> bytes_;
};

}  // namespace uroce::abi
