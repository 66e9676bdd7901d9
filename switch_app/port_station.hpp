// A real port, as a station of a fabric.
//
// A NIC stops within a frame of a pause. A process has by then put hundreds of frames in a ring,
// and may not look for the pause for milliseconds. So the station acts as the sender's MAC: it
// takes frames at the link's rate, and holds back those of a paused priority.
//
// That must not hide a sender that ignores pauses. A cable shows when its other end has read one,
// and if that end still sends, all its frames go on to the switch. A `patient` station never
// concludes so.
#pragma once

#include <deque>

#include "ports/port.hpp"
#include "roce_engine/congestion/pause_state.hpp"
#include "sim/fabric/station.hpp"
#include "sim/switch/headers.hpp"

namespace uroce::switch_app {

class PortStation final : public sim::Station {
public:
    PortStation(Port& port, const sim::PortSettings& settings, bool patient);

    void look_for_frames();
    // Returns how many frames the port took.
    std::size_t flush();
    bool has_unflushed() const { return !outbox_.empty(); }
    bool has_unread() const { return !unread_.empty(); }
    // Before the port's other end changes.
    void reset();

    // The pauses that the sender had read, and did not obey.
    std::uint64_t ignored_pauses() const { return ignored_pauses_; }

    void handle_frames(std::span<const Frame> frames, Time now) override;
    std::size_t poll_frames(std::span<Frame> buffers, Time now) override;
    void handle_timeouts(Time now) override;
    bool wants_to_transmit() const override { return front_may_go_ || releasable() != 0; }
    Time next_deadline() const override { return pauses_.next_deadline(); }

private:
    PrioritySet stopped() const { return pauses_.paused() & ~ignoring_; }
    PrioritySet releasable() const { return holding_ & ~stopped(); }

    bool read_more();
    void drop_front();
    bool must_hold(unsigned priority);
    void release_held(Frame& buffer);
    void tell_sender(wire::Pause pause);
    void note_written(const wire::Pause& pause);

    Port& port_;
    const sim::PortSettings& settings_;
    const CongestionSettings congestion_;
    const bool patient_;

    std::span<const Frame> unread_;  // in the port's ring
    bool front_may_go_ = false;
    bool held_went_last_ = false;
    std::array<std::deque<sim::Bytes>, priority_count> held_;
    PrioritySet holding_ = 0;
    unsigned last_released_ = 0;
    std::deque<sim::Bytes> outbox_;

    PauseState pauses_;  // as the switch asked, by the fabric's clock
    MacAddress switch_address_{};
    PrioritySet prolonged_ = 0;  // the switch has ended these, and the sender has not been told
    std::array<Time, priority_count> binding_until_{};  // by the real clock
    PrioritySet known_ = 0;  // the sender has read of these, and its earlier frames are all here
    PrioritySet ignoring_ = 0;
    std::uint64_t ignored_pauses_ = 0;
};

}  // namespace uroce::switch_app
