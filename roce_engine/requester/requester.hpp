// Sends the requests of one core's QPs, and follows them until they are acknowledged.
#pragma once

#include "roce_engine/congestion/control.hpp"
#include "roce_engine/selective/selective_repeat.hpp"
#include "roce_engine/wire/run.hpp"
#include "verbs_core/verbs.hpp"

namespace uroce {

class Requester {
public:
    Requester(const EngineConfig& config, Verbs& verbs, Burst& burst, Scheduler& scheduler,
              const CongestionControl& congestion, SelectiveRepeat& selective, Router& router,
              Counters& counters)
        : config_(config),
          verbs_(verbs),
          burst_(burst),
          scheduler_(scheduler),
          congestion_(congestion),
          selective_(selective),
          router_(router),
          counters_(counters) {}

    // Adds up to `packets` to the burst, and schedules another turn if there are more.
    void take_turn(RoceQp& qp, std::uint32_t packets);
    // The same, within the path's window, for a QP whose peer has accepted selective repeat.
    void take_selective_turn(RoceQp& qp, std::uint32_t packets);
    void handle_report(RoceQp& qp, const wire::Report& report);
    void handle_response(RoceQp& qp, const wire::Packet& packet);
    // Where the READ responses that follow `run` would go, if they are the next that are awaited.
    Landing landing_for(RoceQp& qp, const wire::Run& run);
    void handle_timeouts();
    void take_over(RoceQp& qp) { timers_.take_over(qp.requester.timer); }
    Time next_deadline() const { return timers_.next_deadline(); }

    // For a QP that is given its first PSN.
    void begin(RoceQp& qp, Psn first) const;
    // How many PSNs the QP may have unacknowledged.
    std::uint32_t window(const RoceQp& qp) const;

    // Takes all before `end` as acknowledged, and completes the requests that this finishes.
    void advance_to(RoceQp& qp, Psn end);
    // Completes the requests at the head of the queue that have nothing more to wait for.
    void retire(RoceQp& qp);
    // Nothing more is sent from `index` on. It fails once the requests before it have completed.
    void fail(RoceQp& qp, std::uint32_t index, Status status);

private:
    // send.cpp
    bool may_send(const RoceQp& qp) const;
    std::uint32_t full_window(const RoceQp& qp) const;
    bool is_in_window(const RoceQp& qp, Psn psn) const;
    std::uint32_t psns_to_ask_for(RoceQp& qp, Psn end) const;
    void start(RoceQp& qp, const SendWork& work);
    bool has_open_route(RoceQp& qp, const abi::SendEntry& entry);
    bool send_packets(RoceQp& qp, const SendWork& work, std::uint32_t& budget);
    std::uint32_t send_run(RoceQp& qp, const SendWork& work, Psn last, std::uint32_t budget);
    void send_empty_duplicate(RoceQp& qp, const SendWork& work, const wire::Reth& reth);
    void note_sent(RoceQp& qp, std::uint32_t packets, Psn after);
    bool append_payload(const RoceQp& qp, const SendWork& work, std::uint32_t offset,
                        std::uint32_t bytes);

    // responses.cpp
    bool advance_towards(RoceQp& qp, Psn end);
    bool acknowledge_before(RoceQp& qp, Psn end);
    void take_response(RoceQp& qp, const wire::Packet& packet);
    static bool takes_for_probes_answer(RoceQp& qp, const wire::Packet& packet);
    Status take_read_response(RoceQp& qp, const wire::Packet& packet);
    Status take_atomic_response(RoceQp& qp, const wire::Packet& packet);

    // retry.cpp
    void handle_nak(RoceQp& qp, std::uint8_t nak);
    void handle_implied_nak(RoceQp& qp);
    void handle_rnr_nak(RoceQp& qp, std::uint8_t delay_code);
    void handle_timeout(RoceQp& qp);
    void apply(RoceQp& qp, GoBackN::Remedy remedy, std::uint64_t& link_counter,
               std::uint64_t& qp_counter);
    void handle_selective_timeout(RoceQp& qp);
    void give_up(RoceQp& qp);
    void start_ack_timer(RoceQp& qp);
    Time ack_timeout(const RoceQp& qp) const;
    bool was_paused_lately(const RoceQp& qp) const;
    bool waits_for_pauses(RoceQp& qp);

    // agreement.cpp
    void send_offer(RoceQp& qp, const SendWork& work);
    static void note_answer_without_report(RoceQp& qp);
    static void accept_agreement(RoceQp& qp, const wire::Report& report);
    static void turn_selective(RoceQp& qp);

    // selective.cpp
    void send_repairs(RoceQp& qp, std::uint32_t packets);
    void log_sent(RoceQp& qp, std::uint32_t packets) const;
    void handle_selective_response(RoceQp& qp, const wire::Packet& packet);
    void handle_selective_nak(RoceQp& qp, const wire::Packet& packet);
    void catch_up(RoceQp& qp, Psn executed);

    static std::uint32_t psns_of(const RoceQp& qp, const Started& request) {
        return abi::is_local(request.opcode()) ? 0 : qp.packets_for(request.length);
    }

    // These hold whatever is in a packet or a ring, since they are about the NIC's own records.
    static void assert_invariants(const RoceQp& qp) {
        const RequesterState& state = qp.requester;

        // head <= sending <= unstarted <= producer
        const std::uint32_t head = qp.sends.head();
        assert(state.sending - head <= state.unstarted - head);
        assert(state.unstarted - head <= qp.sends.known_size());
        assert(state.unstarted - head <= state.started.size());
        assert(state.reads_started <= state.unstarted - head);
        assert(!state.failure || state.failure->index - head < state.unstarted - head);

        // unacknowledged <= next <= sent_end <= unassigned
        const Psn oldest = state.unacknowledged;
        assert(state.next.since(oldest) <= state.sent_end.since(oldest));
        assert(state.sent_end.since(oldest) <= state.unassigned.since(oldest));
        assert(state.sent_end.since(oldest) < Psn::half_range);
        assert(state.awaited_replies.size() <= state.sent_end.since(oldest));
    }

    const EngineConfig& config_;
    Verbs& verbs_;
    Burst& burst_;
    Scheduler& scheduler_;
    const CongestionControl& congestion_;
    SelectiveRepeat& selective_;
    Router& router_;
    Counters& counters_;
    TimerWheel timers_;
};

}  // namespace uroce
