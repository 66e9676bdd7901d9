// What the ports on a kernel interface have in common.
#pragma once

#include <array>
#include <vector>

#include "common/net/address.hpp"
#include "common/net/ethernet.hpp"
#include "ports/port.hpp"
#include "ports/refusals.hpp"

namespace uroce {

// These calls are the control thread's.
class SocketPort : public Port {
public:
    SocketPort() : Port(plain_ethernet) {}

    // For a port that takes frames away from the kernel, and so must know which are the link's.
    virtual void set_addresses(std::span<const LinkAddress> /*addresses*/) {}

    // The frames that found the receive ring full.
    virtual std::uint64_t missed_frames() = 0;
    // The frames that the interface would not send.
    std::uint64_t dropped_frames() const { return refusals_.dropped(); }

protected:
    // A burst of transmit buffers in ordinary memory.
    struct OwnBuffers {
        OwnBuffers() : memory(burst_frames) {
            for (std::size_t i = 0; i < burst_frames; ++i) frames[i].data = memory[i].bytes.data();
        }

        struct alignas(64) Buffer {
            std::array<std::byte, wire::max_frame_bytes> bytes;
        };
        std::vector<Buffer> memory;
        std::array<Frame, burst_frames> frames{};
    };

    Refusals refusals_;
};

}  // namespace uroce
