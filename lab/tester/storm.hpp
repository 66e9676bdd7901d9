// Keeps the other end of a link paused, and notes how well it managed to.
#pragma once

#include "lab/tester/observation.hpp"

namespace uroce::tester {

class Storm {
public:
    Storm(const TesterPortSettings& settings, StormCounts& counts)
        : settings_(settings), counts_(counts) {}

    // Renewing a pause this often leaves room for the tester to be late.
    static constexpr Time interval(double link_bits_per_second) {
        return wire::pause_time(wire::longest_pause_quanta, link_bits_per_second) / 8;
    }

    void begin(const StormOrder& order, Time now);
    // Its last frame lifts the pause.
    void end(Time now);

    bool is_raging() const { return next_frame_ != never; }
    Time next_frame() const { return std::min(next_frame_, ends_); }
    Time gap_at(Time now) const { return now - last_frame_; }
    // Once next_frame() has come. Returns the frame's length.
    std::uint32_t write_frame(std::byte* frame, Time now);

private:
    const TesterPortSettings& settings_;
    StormCounts& counts_;
    StormOrder order_;
    Time last_frame_{};
    Time next_frame_ = never;
    Time ends_ = never;
};

}  // namespace uroce::tester
