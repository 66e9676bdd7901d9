// Where frames come from and go to. Its calls are per burst, and all are the dataplane's.
#pragma once

#include <span>

#include "common/base/time.hpp"
#include "common/net/frame.hpp"

namespace uroce {

inline constexpr std::uint32_t burst_frames = 32;

class Port {
public:
    virtual ~Port() = default;

    // The frames stay valid until they are released.
    virtual std::span<const Frame> receive() = 0;
    virtual void release_received() = 0;
    // The share of the receive ring that is waiting. 0 if the port cannot tell, or loses nothing.
    virtual double receive_fill() { return 0; }

    // As many buffers as the port can take frames. Whatever is put in them will be sent.
    virtual std::span<Frame> transmit_buffers() = 0;
    // Sends the first `count` of them, but for those of length 0.
    virtual void transmit(std::size_t count) = 0;

    // Whether the other end has handled all that was sent. False if the port cannot tell.
    virtual bool peer_has_caught_up() { return false; }

    // What a blocked dataplane waits on, edge-triggered, or -1. It never changes.
    virtual int wake_descriptor() const { return -1; }

    // Arranges to wake the dataplane for a frame and, if it wants that, for room to transmit.
    // Returns how long it may block, which is 0 if it need not.
    virtual Time prepare_to_block(bool wants_room, Time idle_for) = 0;
    virtual void resume() {}
};

}  // namespace uroce
