// Carries out the requests that peers send to one core's QPs, and answers them.
#pragma once

#include "roce_engine/selective/selective_repeat.hpp"
#include "roce_engine/wire/run.hpp"
#include "verbs_core/verbs.hpp"

namespace uroce {

// How carrying out one packet went. Each refusal has the value of the NAK that it earns.
enum class Verdict : std::uint8_t {
    done = wire::syndrome::ack,
    no_receive = wire::syndrome::kind_rnr,
    too_early = wire::syndrome::sequence_error,
    invalid_request = wire::syndrome::invalid_request,
    access_error = wire::syndrome::access_error,
    operation_error = wire::syndrome::operation_error,
};

// Where a request's receive and memory are found.
struct Target {
    ReceiveQueue* receives;  // may be null
    Domain pd;
};

// How many READs and atomics a QP can have waiting. However few its program granted, there are
// enough for one long READ that comes in pieces.
inline std::uint32_t reply_resources(const RoceQp& qp) {
    return std::clamp<std::uint32_t>(qp.attributes.responder_resources, SendWindow::most_pieces,
                                     abi::max_reads_in_flight);
}
// How many of those a peer may repeat. Even the smallest queue of replies takes this many.
inline std::uint32_t repeatable_replies(const RoceQp& qp) {
    return std::max(reply_resources(qp), 2 * SendWindow::most_pieces);
}

class Responder {
public:
    Responder(Verbs& verbs, Burst& burst, Scheduler& scheduler, SelectiveRepeat& selective,
              Counters& counters)
        : verbs_(verbs),
          burst_(burst),
          scheduler_(scheduler),
          selective_(selective),
          counters_(counters) {}

    void handle_reliable_request(RoceQp& qp, const wire::Packet& packet);
    void handle_unreliable_request(RoceQp& qp, const wire::Packet& packet);
    void handle_datagram(RoceQp& qp, const wire::Packet& packet);
    // Where the packets that follow `run` would go, if they are expected and need only be placed.
    Landing landing_for(RoceQp& qp, const wire::Run& run);
    void finish_run(RoceQp& qp, const wire::Run& run);
    // Adds up to `packets` of replies and any ACK to the burst, and schedules a turn for the rest.
    void take_turn(RoceQp& qp, std::uint32_t packets);
    // The same, within the path's window, for a responder under selective repeat.
    void take_selective_turn(RoceQp& qp, std::uint32_t packets);
    void handle_report(RoceQp& qp, const wire::Report& report);
    // Once the burst is complete. Withdraws the repairs whose memory has changed.
    void check_sent_responses();

    // Stops the QP and sends a fatal NAK, after the replies to earlier requests. Until those have
    // left, the responder hears no request and the program hears nothing, since it might reuse
    // their memory.
    void refuse_request(RoceQp& qp, const FatalRequest& request);
    // Ends a refusal, if one is waiting. The program learns of it from the receive that is to
    // blame, or else from an event.
    void finish_refusal(RoceQp& qp);
    // Refuses the request whose bytes could not be placed.
    void handle_fault(RoceQp& qp, const Fault& fault);
    // For a READ response whose memory cannot be read.
    void refuse_response(RoceQp& qp, Psn psn, bool duplicate);
    // For a QP in error, whose program may reuse its memory. The first unanswered READ gets a NAK.
    void abandon_reads(RoceQp& qp);
    // Forgets the replies that have `psn` or a later one still to send.
    static void drop_replies_from(RoceQp& qp, Psn psn);

private:
    static Target own_target(RoceQp& qp) { return {qp.receives.queue(), qp.domain}; }

    // sequence.cpp
    void handle_expected(RoceQp& qp, const wire::Packet& packet);
    void handle_duplicate(RoceQp& qp, const wire::Packet& packet);
    void count_gap(RoceQp& qp);
    std::optional<Target> target_of(RoceQp& qp, const wire::Packet& packet);
    // If the receive that is held is to blame for a refusal, `receive_status` says how it
    // completes.
    Verdict execute(RoceQp& qp, const wire::Packet& packet, Status& receive_status);

    // messages.cpp
    Verdict take_segment(RoceQp& qp, const Target& target, const wire::Packet& packet,
                         Status& receive_status);
    Verdict take_send(RoceQp& qp, const Target& target, const wire::Packet& packet,
                      Status& receive_status);
    Verdict take_write(RoceQp& qp, const Target& target, const wire::Packet& packet,
                       Status& receive_status);
    bool hold_receive(RoceQp& qp, const Target& target, std::uint32_t least_bytes = 0);

    // atomics.cpp
    Verdict take_atomic(RoceQp& qp, Domain pd, const wire::Packet& packet);
    // With a READ response of no bytes, for a new request or a duplicate.
    void answer_atomic_write(RoceQp& qp, Psn psn);
    void repeat_atomic(RoceQp& qp, Psn psn);
    void queue_result(RoceQp& qp, const AtomicResult& result, bool duplicate);

    // replies.cpp
    // For a new READ or a duplicate.
    Verdict take_read(RoceQp& qp, Domain pd, const wire::Packet& packet);
    static bool has_room_for_reply(const RoceQp& qp);
    // Whether a READ with this key has yet to be answered for the first time, or may need a repair.
    static bool has_read_to_answer(RoceQp& qp, Key key);
    void queue_reply(RoceQp& qp, const Reply& reply);
    // The QP lives, since the duplicate may be a late copy of a READ that has long since completed.
    void refuse_duplicate(RoceQp& qp, Psn psn, std::uint8_t code);
    void queue_acknowledgement(RoceQp& qp, Psn psn, std::uint8_t code);
    void schedule_acknowledgement(RoceQp& qp);
    void send_acknowledgement(RoceQp& qp, std::optional<ResponderState::Acknowledgement>& waiting,
                              std::uint32_t& budget);
    void send_first_reply(RoceQp& qp, std::uint32_t& budget);
    // Sends some of its next packets. False if its key no longer allows that.
    bool send_reply(RoceQp& qp, Reply& reply, std::uint32_t budget);
    bool send_reply_packet(RoceQp& qp, Reply& reply);
    std::uint32_t send_reply_run(RoceQp& qp, Reply& reply, std::uint32_t budget);
    void open_response(RoceQp& qp, wire::Code code, wire::TransportHeaders headers,
                       std::uint32_t payload_bytes, bool duplicate);

    // selective_requests.cpp
    // False if go-back-N's rules hold for the packet.
    bool takes_selectively(RoceQp& qp, const wire::Packet& packet);
    static bool follow_marks(RoceQp& qp, const wire::Packet& packet);
    void execute_in_order(RoceQp& qp, const wire::Packet& first);

    // selective_replies.cpp
    void send_repairs(RoceQp& qp, std::uint32_t budget);
    // These two are for the latest packets of `reply`, which are the last in the burst.
    void log_sent(RoceQp& qp, const Reply& reply, std::uint32_t packets);
    void note_frames(RoceQp& qp, const Reply& reply, std::uint32_t packets);
    void restart_responses(RoceQp& qp);
    static void forget_responses(RoceQp& qp);

    // Consecutive responses in the burst that is being filled.
    struct SentFrames {
        RoceQp* qp;
        std::uint32_t generation;
        Psn first;
        std::uint32_t first_frame;
        std::uint32_t count;
        bool are_repairs;
    };

    Verbs& verbs_;
    Burst& burst_;
    Scheduler& scheduler_;
    SelectiveRepeat& selective_;
    Counters& counters_;
    FixedQueue<SentFrames> sent_frames_{max_burst_frames};
};

}  // namespace uroce
