// Damages what a link receives, on purpose.
#pragma once

#include <random>
#include <vector>

#include "dpdk_app/ports/port.hpp"
#include "host_abi/diagnosis.hpp"
#include "roce_engine/wire/layout.hpp"

namespace uroce {

class FaultInjector {
public:
    FaultInjector(const abi::SetFaults& rates, unsigned core)
        : rates_(rates), random_(rates.seed + core) {
        result_.reserve(3 * burst_frames);
    }

    // The result is valid for as long as `frames` is, and until the next call.
    std::span<const Frame> apply(std::span<const Frame> frames);

private:
    bool chance(double fraction) {
        return fraction > 0 && static_cast<double>(random_() >> 11) * 0x1p-53 < fraction;
    }

    abi::SetFaults rates_;
    std::mt19937_64 random_;
    std::vector<Frame> result_;

    // A reordered frame waits for the next one. If that is in a later burst, it waits in a copy:
    // there are two, since the last result may still point at the other.
    Frame overtaken_{};
    std::array<std::array<std::byte, wire::max_frame_bytes>, 2> copies_;
    unsigned last_copy_ = 0;
};

}  // namespace uroce
