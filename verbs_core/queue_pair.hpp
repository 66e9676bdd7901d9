// What every QP has, whatever carries its messages. A transport derives its own QP from this.
#pragma once

#include <optional>
#include <utility>

#include "common/base/intrusive_list.hpp"
#include "host_abi/qp_health.hpp"
#include "verbs_core/hold_quota.hpp"
#include "verbs_core/numbers.hpp"
#include "verbs_core/queues/receive_queue.hpp"

namespace uroce {

using Status = abi::CompletionStatus;

// The requester carries out the program's sends, and the responder the peer's requests.
enum class Side : std::uint8_t { requester, responder };

// A QP's place in a list.
template <typename Qp>
struct QpLink : ListLink {
    explicit QpLink(Qp& whose) : qp(whose) {}
    Qp& qp;
};

// The transport's own note of where some bytes came from. It gets the tag back if they fault.
enum class FaultTag : std::uint32_t {};

// A copy into the program's memory that failed, until its QP has been stopped for it.
struct Fault {
    std::uint64_t copy;  // its place in the order of all copies
    FaultTag tag;
    Status status;          // for the first completion after it. The later ones are flushed.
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
    std::shared_ptr<HoldQuota> hold_quota;  // with none, the QP holds nothing
};

struct QueuePair {
    // What has gone wrong since Verbs::settle last ran. A QP that has any waits in a list for it.
    struct Trouble : QpLink<QueuePair> {
        using QpLink::QpLink;
        std::array<std::optional<Fault>, 2> faults;  // by side
        bool overran_cq = false;
    };

    struct Receives {
        // The queue that serves this QP, or null. An XRC request names its SRQ itself.
        ReceiveQueue* queue() { return shared != nullptr ? shared : own.work ? &own : nullptr; }
        bool holds_one() const { return source != nullptr; }
        // Gives up the receive that a message was arriving in, with no completion.
        void abandon() {
            if (holds_one()) std::exchange(source, nullptr)->abandon(held);
        }

        CompletionQueue* const cq;
        ReceiveQueue* const shared;
        ReceiveQueue own;
        ReceiveQueue* source = nullptr;  // where `held` came from, while a message arrives in it
        ReceiveWork held;
    };

    explicit QueuePair(const QpSetup& setup)
        : type(setup.type),
          block_own_multicast(setup.block_own_multicast),
          domain(setup.domain),
          observer(*setup.observer),
          sends(setup.send_ring),
          send_cq(setup.send_cq),
          receives{
              setup.receive_cq, setup.shared_receives, {WorkQueue(setup.receive_ring), domain}},
          owner(setup.owner),
          hold_quota(setup.hold_quota) {}
    virtual ~QueuePair() = default;

    abi::QpState state() const { return attributes.state; }
    std::uint32_t mtu() const { return attributes.path_mtu_bytes; }
    bool is_xrc() const {
        return type == abi::QpType::xrc_send || type == abi::QpType::xrc_receive;
    }
    bool is_reliable() const { return type == abi::QpType::rc || is_xrc(); }
    bool allows(std::uint32_t access) const { return (attributes.access & access) != 0; }
    std::optional<Fault>& fault(Side side) { return trouble.faults[side == Side::responder]; }

    // A QP in trouble is stopped only by Verbs::settle, but its program may have heard already.
    bool can_receive() const {
        return state() >= abi::QpState::rtr && state() != abi::QpState::error && !trouble.linked();
    }

    // The answer to ibv_query_qp.
    virtual abi::QpAttributes query() const = 0;

    const abi::QpType type;
    const bool block_own_multicast;
    // The only core that changes the QP. Others read no more than its constants and these two.
    std::atomic<std::uint8_t> core = 0;
    std::atomic<Qpn> local_peer{};  // the QP of this link that it is connected to, or 0
    Qpn number{};
    std::uint64_t serial = 0;  // unlike the number, never used again
    const Domain domain;
    Observer& observer;
    abi::QpAttributes attributes{};
    WorkQueue sends;
    CompletionQueue* const send_cq;
    Trouble trouble{*this};
    Receives receives;

    // No packet reads these.
    abi::QpFailure failure{};  // until it is reset, or sends again
    std::uint32_t multicast_groups = 0;
    const Owner owner;
    const std::shared_ptr<HoldQuota> hold_quota;
    QpLink<QueuePair> among_xrc_receivers{*this};
};

}  // namespace uroce
