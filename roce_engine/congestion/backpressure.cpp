#include "roce_engine/congestion/backpressure.hpp"

#include <algorithm>

namespace uroce {
namespace {

// Shares of the ring. Marking begins above the window of one QP of another link like this one.
constexpr double first_mark_fill = 0.125, pause_fill = 0.5, resume_fill = 0.375;
constexpr double marked_share_at_pause = 0.2;

}  // namespace

void Backpressure::handle_fill(double fill) {
    const double excess = std::max(fill - first_mark_fill, 0.0) / (pause_fill - first_mark_fill);
    if (settings_.dcqcn) marked_share_ = excess > 1 ? 1 : excess * marked_share_at_pause;

    const bool may_pause = settings_.lossless != 0 && !settings_.port_sends_pauses;
    if (!may_pause || (pausing_ ? fill > resume_fill : fill < pause_fill)) return;
    pausing_ = !pausing_;
    pausing_cores_.fetch_xor(core_);
    due_ = true;
}

bool Backpressure::marks_next() {
    marks_owed_ += marked_share_;
    if (marks_owed_ < 1) return false;
    marks_owed_ -= 1;
    return true;
}

void Backpressure::handle_timeout(Time now) {
    if (now < refresh_at_) return;
    refresh_at_ = never;
    due_ = true;
}

std::optional<wire::Pause> Backpressure::poll_pause(Time now) {
    const std::uint16_t quanta = pausing_ ? wire::longest_pause_quanta : 0;
    const Time length = wire::pause_time(quanta, settings_.link_bits_per_second);
    due_ = false;
    end_of_pause_ = now + length;
    refresh_at_ = pausing_ ? now + length / 2 : never;
    if (!pausing_ && pausing_cores_.load() != 0) return std::nullopt;
    return settings_.global_pause ? wire::Pause::of_whole_port(quanta)
                                  : wire::Pause::of(settings_.lossless, quanta);
}

}  // namespace uroce
