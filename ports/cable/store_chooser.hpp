// Chooses whether a cable's sender writes large frames through its cache or past it.
//
// Between cores that share a cache, through it is fastest. Between chiplets or sockets, each line
// would be taken from the reader and then given back, and going by memory is twice as fast. Threads
// and virtual CPUs move, so the sender tries the other way every so often.
#pragma once

#include <algorithm>
#include <cstdint>

#include "common/base/time.hpp"

namespace uroce {

class StoreChooser {
public:
    bool bypasses_cache() const { return chosen_bypass_ != (phase_ >= Phase::settling); }

    // For each burst of large frames. The clock is read only as a phase ends.
    template <typename Clock>
    void note_burst(std::uint32_t bytes, Clock&& clock) {
        bytes_ += bytes;
        if (bytes_ >= (phase_ == Phase::running ? running_bytes : sample_bytes)) end_phase(clock());
    }

private:
    // The first two write the chosen way, and the last two the other. In `settling`, the ring
    // still holds frames that were written the chosen way.
    enum class Phase : std::uint8_t { running, timing_chosen, settling, timing_other };

    static constexpr std::uint32_t sample_bytes = 2 << 20, running_bytes = 96 * sample_bytes;
    // Where the program sets the pace, neither way is faster, and the cache spares the memory.
    static constexpr double least_gain = 1.1;

    void end_phase(Time now) {
        const double rate = bytes_ / static_cast<double>((now - phase_began_).count() + 1);
        if (phase_ == Phase::timing_chosen) chosen_rate_ = rate;
        if (phase_ == Phase::timing_other) {
            // One interruption can spoil a sample, so the last trial has a bounded say.
            const double gain = chosen_bypass_ ? chosen_rate_ / rate : rate / chosen_rate_;
            gain_ = (gain_ + std::clamp(gain, 0.6, 1.5)) / 2;
            chosen_bypass_ = gain_ > least_gain;
        }
        phase_ = static_cast<Phase>((static_cast<unsigned>(phase_) + 1) % 4);
        phase_began_ = now;
        bytes_ = 0;
    }

    Phase phase_ = Phase::running;
    bool chosen_bypass_ = false;
    std::uint32_t bytes_ = running_bytes - 4 * sample_bytes;  // so that the first trial is early
    Time phase_began_{};
    double chosen_rate_ = 0;
    double gain_ = 1;  // of bypassing
};

}  // namespace uroce
