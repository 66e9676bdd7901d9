// What a QP's requester remembers.
#pragma once

#include "roce_engine/requester/awaited_replies.hpp"
#include "roce_engine/transmit/turn.hpp"
#include "roce_engine/wire/selective.hpp"

namespace uroce {

// A work request that has been given its PSNs. Everything else is read from the ring again.
struct Started {
    std::uint32_t first_psn : 24;
    std::uint32_t opcode_bits : 7;
    std::uint32_t signalled : 1;
    std::uint32_t length;

    Psn first() const { return Psn(first_psn); }
    abi::WorkOpcode opcode() const { return static_cast<abi::WorkOpcode>(opcode_bits); }
};

// How far a requester and its peer have come towards selective repeat.
enum class Agreement : std::uint8_t {
    none,      // the link does not offer it
    offering,  // the peer has not accepted, and perhaps never will
    draining,  // it has accepted, and what was sent under go-back-N has yet to be acknowledged
    selective,
};

// Requester::assert_invariants has the order of the ring indices and of the PSNs.
struct RequesterState {
    // Each packet of the window may be a request. More requests than that wait in the ring.
    RequesterState(RoceQp& qp, std::uint32_t ring_entries, std::uint32_t window_packets)
        : started(std::min(ring_entries, std::bit_ceil(std::max(window_packets, 256U)))),
          turn(qp, Side::requester),
          timer(qp) {}

    Started& started_at(std::uint32_t index) { return started[index & (started.size() - 1)]; }

    bool is_selective() const { return agreement == Agreement::selective; }
    std::uint8_t marks() const { return is_selective() ? wire::selective_mark : 0; }

    void begin_at(Psn psn) { unacknowledged = next = sent_end = unassigned = psn; }

    // Forgets every request, once the send queue has been emptied up to `head`.
    void clear(std::uint32_t head) {
        sending = unstarted = head;
        reads_started = 0;
        probe = Probe::none;
        agreement = Agreement::none;
        offer = {};
        failure.reset();
        awaited_replies.clear();
        turn.unlink();
        timer.stop();
    }

    std::uint32_t sending = 0;    // the ring index of the request that `next` belongs to
    std::uint32_t unstarted = 0;  // and of the first that has no PSNs yet
    Psn unacknowledged;
    Psn next;      // to be sent, which is behind `sent_end` after going back
    Psn sent_end;  // the first that has never been sent
    Psn unassigned;
    std::uint8_t reads_started = 0;  // with atomics

    // Before its last retry of a long packet, a QP sends a short one. If only that is answered,
    // the peer is there and the path's MTU is too small.
    enum class Probe : std::uint8_t { none, due, sent, answered } probe = Probe::none;

    Agreement agreement = Agreement::none;
    struct {
        bool is_due = false;
        std::uint8_t tries_left = 0;
        Psn first_psn;    // of the connection
        Psn sent_before;  // the latest offer
    } offer;
    std::uint32_t span = 0;  // the lesser of the two ends', once they have agreed

    // The request that fails once all before it have completed.
    struct Failure {
        std::uint32_t index;
        Status status;
    };
    std::optional<Failure> failure;

    std::vector<Started> started;
    AwaitedReplies awaited_replies;
    Turn turn;
    QpTimer timer;
};

}  // namespace uroce
