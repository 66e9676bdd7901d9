// What a QP remembers for selective repeat. It has this only once its peer is known to have it too.
#pragma once

#include "roce_engine/selective/held_packets.hpp"
#include "roce_engine/selective/outflow.hpp"
#include "roce_engine/selective/sent_responses.hpp"
#include "roce_engine/transmit/turn.hpp"

namespace uroce {

struct SelectiveState {
    SelectiveState(RoceQp& qp, HoldQuota* quota, PathWindow::Limits limits, Time most_reordering)
        : span(limits.most),
          outflow(limits, most_reordering),
          report_turn(qp, Side::responder),
          timer(qp),
          requester{HeldPackets(quota)},
          responder{HeldPackets(quota)} {}

    const std::uint32_t span;  // in packets
    Outflow outflow;
    std::uint64_t query_to_echo = 0;
    Turn report_turn;
    QpTimer timer;

    struct {
        HeldPackets held;  // responses
        Psn executed;      // the peer has carried out the requests before this one
        std::uint32_t generation = 0;
        // A fatal NAK that has passed a response.
        std::optional<ResponderState::Acknowledgement> refusal;
    } requester;

    struct {
        HeldPackets held;  // requests
        bool was_offered = false;
        std::uint32_t generation = 0;
        std::optional<Psn> refused;  // `expected` may have passed a request whose bytes faulted
        SentResponses sent;
    } responder;
};

}  // namespace uroce
