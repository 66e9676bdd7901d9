#include "dpdk_app/dataplane/idle_policy.hpp"

namespace uroce {
namespace {

using namespace std::chrono_literals;

// How long an unpinned dataplane goes on polling after its last work.
constexpr Time polling_time = 1ms;

// Whoever has just yielded the core is waiting for a frame, and a program that has just had news
// is likely to answer. Yielding at once would put two context switches in the way.
constexpr Time lingering_time = 6us;

constexpr std::size_t least_streaming_frames = 8;
constexpr Time streaming_time = 2ms;

constexpr Time census_interval = 1ms;

}  // namespace

void IdlePolicy::note_burst(std::size_t frames, Time now) {
    if (frames >= least_streaming_frames) streaming_until_ = now + streaming_time;
}

// The program that rang has a core. The one that it sends to may be waiting for this one.
void IdlePolicy::note_doorbell() {
    if (pollers_are_elsewhere_) lingers_until_ = {};
}

void IdlePolicy::note_news(Pollers::Whereabouts told, Time now) {
    if (!told.here && !told.elsewhere) return;
    pollers_are_elsewhere_ = !told.here;
    lingers_until_ = pollers_are_elsewhere_ ? now + lingering_time : Time{};
}

void IdlePolicy::note_yield(Time began, Time returned) {
    lingers_until_ = returned + lingering_time;
    yields_.note(began, returned);
}

IdlePolicy::Action IdlePolicy::choose(Time now) const {
    if (has_own_core_) return Action::spin;
    if (yields_.advise_blocking(now) || (!pinned_ && idle_for(now) > polling_time))
        return Action::block;
    return now < lingers_until_ ? Action::spin : Action::yield;
}

bool IdlePolicy::should_take_census(Time now) {
    if (pinned_ || now < next_census_ || is_streaming(now) || yields_.advise_blocking(now))
        return false;
    next_census_ = now + census_interval;
    return true;
}

// On another core than its program, the dataplane works on a message while the program's core is
// being handed over. On the same one, the two costs add up.
bool IdlePolicy::should_move(Pollers::Whereabouts pollers, Time now) {
    return pollers.here && !pollers.elsewhere && moves_.allows_move(now);
}

}  // namespace uroce
