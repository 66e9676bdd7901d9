#include "dpdk_app/dataplane/fault_injector.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace uroce {

std::span<const Frame> FaultInjector::apply(std::span<const Frame> frames) {
    result_.clear();
    for (const Frame& frame : frames) {
        if (frame.length == 0 || chance(rates_.drop)) continue;
        if (chance(rates_.corrupt)) {
            const std::uint64_t bit = random_() % (8 * std::uint64_t{frame.length});
            frame.data[bit / 8] ^= std::byte{1} << (bit % 8);
        }
        if (overtaken_.length == 0 && chance(rates_.reorder)) {
            overtaken_ = frame;
            continue;
        }
        result_.insert(result_.end(), chance(rates_.duplicate) ? 2 : 1, frame);
        if (overtaken_.length != 0) result_.push_back(std::exchange(overtaken_, {}));
    }
    if (overtaken_.length != 0) {
        std::byte* copy = copies_[last_copy_ ^= 1].data();
        overtaken_.length = std::min(overtaken_.length, wire::max_frame_bytes);
        std::memcpy(copy, std::exchange(overtaken_.data, copy), overtaken_.length);
    }
    return result_;
}

}  // namespace uroce
