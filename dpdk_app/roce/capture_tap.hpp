// Copies one core's frames into a capture's ring. It never waits, and makes no system call.
#pragma once

#include "common/base/time.hpp"
#include "common/net/frame.hpp"
#include "host_abi/diagnosis.hpp"

namespace uroce {

class CaptureTap {
public:
    CaptureTap(const abi::CaptureRing& ring, unsigned core, std::uint32_t snap_bytes)
        : ring_(ring), core_(core), snap_bytes_(snap_bytes) {}

    // False if the ring has no room. The reader sees neither that nor the frame until publish().
    bool add(const Frame& frame, abi::Direction direction, Time unix_time);
    void publish();

private:
    bool has_room(std::size_t bytes);

    abi::CaptureRing ring_;
    unsigned core_;
    std::uint32_t snap_bytes_;
    // Our own copies: the reader could write anything to the shared ones.
    std::uint64_t written_ = 0;
    std::uint64_t known_read_ = 0;
    std::uint64_t dropped_ = 0;
    std::uint64_t dropped_since_record_ = 0;
};

}  // namespace uroce
