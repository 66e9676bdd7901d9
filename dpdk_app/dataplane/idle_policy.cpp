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

// A yield that takes this long has let another thread do real work, and not just poll.
constexpr Time crowded_yield = 15us;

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
    crowded_yields_ = returned - began >= crowded_yield ? crowded_yields_ + 1 : crowded_yields_ / 2;
}

IdlePolicy::Action IdlePolicy::choose(Time now) const {
    if (has_own_core_) return Action::spin;
    if (yields_.advise_blocking(now) || (!pinned_ && idle_for(now) > polling_time))
        return Action::block;
    return now < lingers_until_ ? Action::spin : Action::yield;
}

bool IdlePolicy::should_take_census(Time now) {
    if (pinned_ || now < next_census_ || yields_.advise_blocking(now)) return false;
    if (is_streaming(now) && crowded_yields_ < 2) return false;
    next_census_ = now + census_interval;
    return true;
}

// On another core than its program, the dataplane works on a lone message while the program's core
// is being handed over. On the same one, the two costs add up.
//
// In a stream it is the other way round. The program lends its core, but only to a dataplane that
// is there, and the scheduler takes a polling program's core to be as busy as a crowded one.
bool IdlePolicy::should_move(Pollers::Whereabouts pollers, Time now) {
    const bool is_misplaced =
        is_streaming(now) ? pollers.elsewhere && !pollers.here : pollers.here && !pollers.elsewhere;
    crowded_yields_ = 0;
    return is_misplaced && moves_.allows_move(now);
}

}  // namespace uroce
