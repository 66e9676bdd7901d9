// A QP's places in the engine's lists and timer wheels.
#pragma once

#include "common/base/timer_wheel.hpp"
#include "verbs_core/queue_pair.hpp"

namespace uroce {

struct RoceQp;

// One side of a QP, while it waits to transmit.
struct Turn : QpLink<RoceQp> {
    Turn(RoceQp& whose, Side of) : QpLink(whose), side(of) {}
    Side side;
};

// The packets that one side of a QP may send before the next has its turn.
inline constexpr std::uint32_t packets_per_turn = 16;

struct QpTimer : Timer {
    explicit QpTimer(RoceQp& whose) : qp(whose) {}
    RoceQp& qp;
};

}  // namespace uroce
