// Whatever is at a host's end of a cable. Its calls mean what the engine's do.
#pragma once

#include <span>

#include "common/base/time.hpp"
#include "common/net/frame.hpp"

namespace uroce::sim {

// The size of the buffers that a fabric offers.
inline constexpr std::uint32_t station_buffer_bytes = 9216 + 18;

// It must not call its fabric from inside these.
class Station {
public:
    virtual ~Station() = default;

    // When the last bit has arrived. Pause frames come here too: obeying them is the station's job.
    virtual void handle_frames(std::span<const Frame> frames, Time now) = 0;
    // A fabric offers one buffer whenever the wire is free, so a station stops within a frame.
    virtual std::size_t poll_frames(std::span<Frame> buffers, Time now) = 0;
    virtual void handle_timeouts(Time now) = 0;
    virtual bool wants_to_transmit() const = 0;
    virtual Time next_deadline() const = 0;
};

}  // namespace uroce::sim
