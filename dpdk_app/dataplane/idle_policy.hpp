// How the dataplane shares its core, and what it does with it when it has no work.
//
// Where there are fewer cores than pollers, spinning makes each hand-off wait for a time slice.
// Yielding is the fastest way to share, but only among those who yield: a program that spins on
// memory keeps the core for its whole slice. A thread that blocks is given the core back as soon
// as it is woken. So the dataplane yields until a yield returns late, and then blocks for a while.
#pragma once

#include "common/os/cores.hpp"
#include "common/os/yield_record.hpp"
#include "dpdk_app/dataplane/pollers.hpp"

namespace uroce {

class IdlePolicy {
public:
    enum class Action { spin, yield, block };

    explicit IdlePolicy(bool pinned) : pinned_(pinned) {}

    void set_has_own_core(bool has_own_core) { has_own_core_ = has_own_core; }

    void note_work(Time now) { worked_at_ = now; }
    void note_burst(std::size_t frames, Time now);
    void note_doorbell();
    void note_frames() { lingers_until_ = {}; }
    void note_news(Pollers::Whereabouts told, Time now);
    void note_yield(Time began, Time returned);

    Action choose(Time now) const;
    Time idle_for(Time now) const { return now - worked_at_; }
    // Whether frames are coming or going in bursts, and not one at a time.
    bool is_streaming(Time now) const { return now < streaming_until_; }
    // Whether it will go on polling for a while when its work runs out.
    bool stays_awake(Time now) const { return has_own_core_ || !yields_.advise_blocking(now); }
    // Whether to ask where the pollers are. It is true at most once a millisecond.
    bool should_take_census(Time now);
    bool should_move(Pollers::Whereabouts pollers, Time now);

private:
    bool pinned_;
    bool has_own_core_ = false;
    bool pollers_are_elsewhere_ = false;
    unsigned crowded_yields_ = 0;  // lately
    Time worked_at_{};
    Time lingers_until_{};
    Time streaming_until_{};
    Time next_census_{};
    YieldRecord yields_;
    MoveLimit moves_;
};

}  // namespace uroce
