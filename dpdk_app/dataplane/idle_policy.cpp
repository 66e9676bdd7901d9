#include "dpdk_app/dataplane/idle_policy.hpp"

#include <algorithm>

namespace uroce {
namespace {

using namespace std::chrono_literals;

// How long an unpinned dataplane goes on polling after its last work.
constexpr Time polling_time = 200us;

// A program that has just yielded is waiting for a frame. Yielding straight back would put two
// context switches in that frame's way.
long knob(const char* name, long usual) { const char* v = getenv(name); return v ? atol(v) : usual; }
const Time lingering_time = 1ns * knob("K_LINGER", 6000);

// Longer than a neighbour's turn at real work, shorter than a time slice.
const Time late_yield = 1us * knob("K_NLATE", 500);

// Each try at yielding can cost a time slice, so a neighbour that keeps spinning is tried less
// often.
constexpr Time least_blocking_period = 1ms, most_blocking_period = 500ms;
constexpr Time trial_time = 10ms;

}  // namespace

void IdlePolicy::note_yield(Time began, Time returned) {
    lingers_until_ = returned + lingering_time;
    if (returned - began < late_yield) return;
    const bool late_again = began - blocking_until_ < trial_time;
    blocking_period_ =
        late_again ? std::clamp(4 * blocking_period_, least_blocking_period, most_blocking_period)
                   : least_blocking_period;
    blocking_until_ = returned + blocking_period_;
}

IdlePolicy::Action IdlePolicy::choose(Time now) const {
    if (has_own_core_) return Action::spin;
    if (now < blocking_until_ || (!pinned_ && idle_for(now) > polling_time)) return Action::block;
    return now < lingers_until_ ? Action::spin : Action::yield;
}

}  // namespace uroce
