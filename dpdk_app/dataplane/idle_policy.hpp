// What the dataplane does with its core when it has no work.
//
// Where there are fewer cores than pollers, spinning makes each hand-off wait for a time slice.
// Yielding is the fastest way to share, but only among those who yield: a program that spins on
// memory keeps the core for its whole slice. A thread that blocks is given the core back as soon
// as it is woken. So the dataplane yields until a yield returns late, and then blocks for a while.
#pragma once

#include "common/base/time.hpp"

namespace uroce {

class IdlePolicy {
public:
    enum class Action { spin, yield, block };

    explicit IdlePolicy(bool pinned) : pinned_(pinned) {}

    void set_has_own_core(bool has_own_core) { has_own_core_ = has_own_core; }

    void note_work(Time now) { worked_at_ = now; }
    // Frames may have brought a program something, so it should have the core at once.
    void note_frames() { lingers_until_ = {}; }
    void linger(Time until) { lingers_until_ = until; }
    void note_yield(Time began, Time returned);

    Action choose(Time now) const;
    Time idle_for(Time now) const { return now - worked_at_; }

private:
    bool pinned_;
    bool has_own_core_ = false;
    Time worked_at_{};
    Time lingers_until_{};
    Time blocking_until_{};
    Time blocking_period_{};
};

}  // namespace uroce
