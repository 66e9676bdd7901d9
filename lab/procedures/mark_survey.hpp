// Fills a paused queue and lets it go, many times. A frame's place in the queue gives the depth
// that it met, so the marks trace the switch's curve.
#pragma once

#include "lab/procedures/curve_fit.hpp"
#include "lab/procedures/trial.hpp"

namespace uroce::tester {

class MarkSurvey {
public:
    explicit MarkSurvey(Trial& trial);

    // What a frame takes of the switch's buffer.
    double frame_bytes() const { return frame_bytes_; }
    // The first call must go beyond Kmax. False if the test has failed.
    bool fill(double depth_bytes, unsigned rounds);

    // Some switches mark a frame by the queue ahead of it as it enters, others by the queue behind
    // it as it leaves.
    bool marks_on_leaving() const { return on_leaving_; }
    // They are narrowest at `corners`, where the curve is expected to bend.
    std::vector<DepthBin> bins(const std::vector<double>& corners) const;

private:
    bool run_round(std::uint64_t frames_per_sender);

    Trial& trial_;
    std::uint32_t payload_bytes_;
    double frame_bytes_;
    bool on_leaving_ = false;
    std::vector<DepthBin> depths_;  // one for each frame's worth
};

}  // namespace uroce::tester
