// All that the engine knows about one QP. What happens to it is in the files beside this one.
#pragma once

#include <optional>
#include <vector>

#include "common/base/fixed_queue.hpp"
#include "common/base/timer_wheel.hpp"
#include "host_abi/qp_health.hpp"
#include "roce_engine/congestion/pacer.hpp"
#include "roce_engine/transport/awaited_replies.hpp"
#include "roce_engine/transport/owner.hpp"
#include "roce_engine/transport/receive_queue.hpp"
#include "roce_engine/transport/route.hpp"
#include "roce_engine/transport/send_window.hpp"

namespace uroce {

using Status = abi::CompletionStatus;

struct QueuePair;

enum class Side : std::uint8_t { requester, responder };

// A QP's place in one of the engine's lists.
struct QpLink : ListLink {
    QpLink(QueuePair& whose, Side of) : qp(whose), side(of) {}
    QueuePair& qp;
    Side side;
};

struct QpTimer : Timer {
    explicit QpTimer(QueuePair& whose) : qp(whose) {}
    QueuePair& qp;
};

// A work request that has been given its PSNs. Everything else is read from the ring again.
struct Started {
    std::uint32_t first_psn : 24;
    std::uint32_t opcode_bits : 7;
    std::uint32_t signalled : 1;
    std::uint32_t length;

    Psn first() const { return Psn(first_psn); }
    abi::WorkOpcode opcode() const { return static_cast<abi::WorkOpcode>(opcode_bits); }
};

// requester::assert_invariants has the order of the ring indices and of the PSNs.
struct RequesterState {
    std::uint32_t sending = 0;
    std::uint32_t unstarted = 0;
    Psn unacknowledged;
    Psn next;
    Psn sent_end;
    Psn unassigned;
    SendWindow window;
    std::uint8_t reads_started = 0;  // with atomics
    std::uint8_t retries_left = 0;
    std::uint8_t rnr_retries_left = 0;
    bool recovering = false;       // the oldest unacknowledged packet is known to be lost
    bool may_retry_early = false;  // once, after an isolated loss
    bool waiting_for_rnr = false;
    std::uint8_t unpaused_looks = 0;  // since the ACK became overdue

    // The request that fails once all before it have completed.
    struct Failure {
        std::uint32_t index;
        Status status;
    };
    std::optional<Failure> failure;
};

// The answer to a READ, an atomic or an atomic write, while it waits to be sent.
struct Reply {
    Psn first;
    std::uint32_t msn;
    std::uint64_t address_or_value;
    Domain pd;
    Key key;
    std::uint32_t length;
    std::uint32_t sent_packets;
    bool atomic;
    bool duplicate;

    bool reads_memory() const { return length != 0; }
    Psn next() const { return first + sent_packets; }
};

struct AtomicResult {
    Psn psn;
    std::uint64_t original;
};

// A request that ends the QP, once the replies to those before it have left.
struct FatalRequest {
    Psn psn;
    std::uint8_t syndrome;
    Status receive_status = Status::flushed;  // anything else blames the receive that is held
};

struct ResponderState {
    bool has_more_to_send() const {
        return !replies.empty() || acknowledgement || refused_duplicate;
    }

    Psn expected;
    std::uint32_t msn = 0;
    std::uint32_t psns_since_data = 0;  // of READs and atomics, after the last SEND or WRITE packet
    bool nak_sent = false;              // silence until `expected` comes
    bool heard_from_peer = false;

    // At most one waits: a later one says all that an earlier one would have.
    struct Acknowledgement {
        Psn psn;
        std::uint8_t syndrome;
    };
    std::optional<Acknowledgement> acknowledgement;
    // This NAK waits apart, because the peer ignores it unless the duplicate was a real retry.
    std::optional<Acknowledgement> refused_duplicate;
    std::optional<FatalRequest> fatal_request;

    // The SEND or WRITE that has begun and not ended.
    std::optional<wire::Operation> message;
    std::uint32_t placed_bytes = 0;
    wire::Reth target{};

    // Where `receive` came from, while the responder holds one.
    ReceiveQueue* receive_source = nullptr;

    FixedQueue<Reply> replies;  // in PSN order
    std::uint32_t duplicate_replies = 0;
    FixedQueue<AtomicResult> atomic_results;

    ReceiveWork receive;
};

// A copy into the program's memory that failed, until its QP has been stopped for it.
struct Fault {
    std::uint64_t copy;  // its place in the order of all copies
    Psn psn;
    Status status;  // for the first completion after it. The later ones are flushed.
    std::uint8_t syndrome;
    bool reported = false;  // by a completion
};

struct QpSetup {
    abi::QpType type;
    Domain domain;  // the PD, or an XRC receive QP's XRC domain
    Observer* observer;
    abi::WorkRing send_ring;
    abi::WorkRing receive_ring;
    CompletionQueue* send_cq;
    CompletionQueue* receive_cq;
    ReceiveQueue* shared_receives;
    bool block_own_multicast;
    Owner owner;
};

struct QueuePair {
    // Bounds the memory of a deep queue. More requests than this wait in the ring.
    static constexpr std::uint32_t max_started = 256;

    explicit QueuePair(const QpSetup& setup)
        : type(setup.type),
          block_own_multicast(setup.block_own_multicast),
          domain(setup.domain),
          observer(*setup.observer),
          sends(setup.send_ring),
          send_cq(setup.send_cq),
          receive_cq(setup.receive_cq),
          shared_receives(setup.shared_receives),
          own_receives{WorkQueue(setup.receive_ring), setup.domain},
          started(std::min(sends.capacity(), max_started)),
          owner(setup.owner) {}

    abi::QpState state() const { return attributes.state; }
    bool is_xrc() const {
        return type == abi::QpType::xrc_send || type == abi::QpType::xrc_receive;
    }
    bool is_reliable() const { return type == abi::QpType::rc || is_xrc(); }

    wire::Service service() const {
        if (is_reliable()) return is_xrc() ? wire::Service::xrc : wire::Service::rc;
        return type == abi::QpType::uc ? wire::Service::uc : wire::Service::ud;
    }

    std::uint32_t mtu() const { return attributes.path_mtu_bytes; }
    std::uint32_t packets_for(std::uint32_t length) const {
        return length == 0 ? 1 : ((length - 1) >> std::countr_zero(mtu())) + 1;
    }

    Started& started_at(std::uint32_t index) { return started[index & (started.size() - 1)]; }
    std::optional<Fault>& fault(Side side) { return faults[static_cast<std::size_t>(side)]; }

    void count_received(std::uint32_t frame_bytes) {
        ++traffic.rx_packets;
        traffic.rx_bytes += frame_bytes;
    }

    const abi::QpType type;
    const bool block_own_multicast;
    std::uint8_t core = 0;  // the only one that touches it
    Qpn number{};
    std::uint64_t serial = 0;  // unlike the number, never used again
    const Domain domain;
    Observer& observer;
    abi::QpAttributes attributes{};
    abi::QpTraffic traffic;  // here, between members that every packet reads anyway
    Gid own_address{};
    Route route;

    WorkQueue sends;
    CompletionQueue* const send_cq;
    CompletionQueue* const receive_cq;
    ReceiveQueue* const shared_receives;
    ReceiveQueue own_receives;
    std::vector<Started> started;
    AwaitedReplies awaited_replies;

    QpLink requester_turn{*this, Side::requester};
    QpLink responder_turn{*this, Side::responder};
    QpLink trouble{*this, Side::requester};  // linked while a fault or an overrun waits
    QpTimer timer{*this};
    std::array<std::optional<Fault>, 2> faults;
    bool overran_cq = false;
    std::uint32_t multicast_groups = 0;

    RequesterState requester;

    Pacer pacer;
    QpTimer pacing_timer{*this};
    Side last_paced = Side::requester;
    Time next_cnp_at{};

    ResponderState responder;

    abi::QpSetbacks setbacks;
    abi::QpFailure failure{};  // until it is reset, or sends again
    const Owner owner;
    QpLink among_xrc_receivers{*this, Side::responder};
};

}  // namespace uroce
