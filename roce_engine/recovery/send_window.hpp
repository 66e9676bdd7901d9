// How many packets a QP may have unacknowledged. Go-back-N sends them all again for one loss, so
// a loss narrows the window to a quarter, and it widens steadily as packets get through.
#pragma once

#include <algorithm>
#include <cstdint>

namespace uroce {

class SendWindow {
public:
    static constexpr std::uint32_t most_pieces = 8;  // of a READ, in one window

    // `full` may have shrunk since the loss.
    std::uint32_t packets(std::uint32_t full) const {
        return full - std::min(owed_ / packets_per_step, full * 3 / 4);
    }

    // How many of a READ's `left` packets to ask for with one request, if `depth` requests may be
    // in flight. They fill the window together, and the smaller they are the fuller it stays.
    std::uint32_t read_piece(std::uint32_t full, std::uint32_t least, std::uint32_t depth,
                             std::uint32_t left) const {
        const std::uint32_t window = packets(full);
        const std::uint32_t piece =
            std::max((window - 1) / std::min(depth, most_pieces) + 1, std::min(least, window / 2));
        // A short rest would take a request, and leave most of its share of the window unused.
        return left <= std::min(piece + piece / 2, window) ? left : piece;
    }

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
