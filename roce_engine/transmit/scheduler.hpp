// The lists in which the sides of QPs wait to transmit.
#pragma once

#include "roce_engine/congestion/pause_state.hpp"
#include "roce_engine/ethernet/router.hpp"

namespace uroce {

class Scheduler {
public:
    Scheduler(Router& router, const PauseState& pauses) : router_(router), pauses_(pauses) {}

    // Gives a side a turn, unless it is already waiting for one.
    void schedule(Turn& turn) {
        if (!turn.linked()) ready_.push_back(turn);
    }
    // The same for a responder that has only an ACK to send. Those are served first.
    void schedule_acknowledgement(Turn& turn) {
        if (!turn.linked()) acknowledging_.push_back(turn);
    }
    // For a QP that has waited for credit or for room. The side that did not use it up goes first.
    void schedule_both_sides(RoceQp& qp) {
        const bool responds = qp.has_more_to_answer();
        if (responds && qp.congestion.last_sender == Side::requester) schedule(qp.responder_turn);
        if (qp.sends) schedule(qp.requester.turn);
        if (responds) schedule(qp.responder_turn);
    }
    void move_to_back(Turn& turn) { ready_.push_back(turn); }

    bool has_turn() const { return !ready_.empty() || !acknowledging_.empty(); }
    Turn& pop_turn() { return (acknowledging_.empty() ? ready_ : acknowledging_).pop_front(); }

    // When false, `turn` waits for its neighbour's answer, or for the end of a pause.
    bool has_open_route(Turn& turn, Time now) {
        RoceQp& qp = turn.qp;
        const bool resolved = router_.update_route(qp, now);
        if (resolved && !pauses_.holds(qp.route.priority)) return true;
        (resolved ? paused_[qp.route.priority] : resolving_).push_back(turn);
        return false;
    }

    void handle_new_neighbours() { ready_.take_all(resolving_); }
    void resume(PrioritySet priorities) {
        for (unsigned priority = 0; priority < priority_count; ++priority) {
            if (contains(priorities, priority)) ready_.take_all(paused_[priority]);
        }
    }

private:
    Router& router_;
    const PauseState& pauses_;
    IntrusiveList<Turn> acknowledging_;
    IntrusiveList<Turn> ready_;
    IntrusiveList<Turn> resolving_;
    std::array<IntrusiveList<Turn>, priority_count> paused_;
};

}  // namespace uroce
