// How many packets a QP may have unacknowledged. Go-back-N sends them all again for one loss, so
// a loss narrows the window to a quarter, and it widens steadily as packets get through.
#pragma once

#include <algorithm>
#include <cstdint>

namespace uroce {

class SendWindow {
public:
    std::uint32_t packets(std::uint32_t full) const { return full - owed_ / packets_per_step; }

    void handle_progress(std::uint32_t acknowledged) { owed_ -= std::min(owed_, acknowledged); }
    void handle_loss(std::uint32_t full) { owed_ = owed_after_loss(full); }

    // Whether a full window has got through since the last loss.
    bool has_settled(std::uint32_t full) const { return owed_ + full <= owed_after_loss(full); }

private:
    static constexpr std::uint32_t packets_per_step = 64;

    static std::uint32_t owed_after_loss(std::uint32_t full) {
        return full * packets_per_step * 3 / 4;
    }

    std::uint32_t owed_ = 0;  // packets to be acknowledged before the window is full again
};

}  // namespace uroce
