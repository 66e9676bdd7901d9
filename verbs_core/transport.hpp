// What the verbs core asks of whatever carries its QPs' messages. There is one for each dataplane
// core. These follow a control request or an error, so ordinary packets cost no virtual call.
#pragma once

#include <cerrno>
#include <memory>
#include <string>

#include "host_abi/qp_list.hpp"
#include "verbs_core/queue_pair.hpp"

namespace uroce {

struct Refusal {
    int error;  // an errno
    std::string explanation;
};

inline Refusal invalid(std::string explanation) {
    return {EINVAL, std::move(explanation)};
}

class Transport {
public:
    // ---- Questions

    // The control thread may call these two while the dataplane runs.
    virtual std::optional<Refusal> check_type(abi::QpType /*type*/) const { return std::nullopt; }
    virtual std::unique_ptr<QueuePair> make_qp(const QpSetup& setup) const = 0;
    virtual bool has_address(const Gid& address) const = 0;
    // Whether the QP may go to that state with those attributes. The default is InfiniBand's rules.
    virtual std::optional<Refusal> check_transition(const QueuePair& qp, abi::QpState to,
                                                    std::uint32_t mask) const;
    // Where a QP ends up whose program has asked for that state.
    virtual abi::QpState state_for(abi::QpState wanted) const { return wanted; }
    // Whether the link can serve the path and the path MTU. The verbs core has checked all else.
    virtual std::optional<Refusal> check_path(const abi::QpAttributes& wanted,
                                              std::uint32_t mask) const = 0;
    // Adds what only the transport knows to a QP's entry in `uroce stat`.
    virtual void describe(const QueuePair& qp, abi::QpRecord& record) const = 0;

    // ---- What a program has done

    // The QP has its new attributes, and has yet to change its state.
    virtual void on_modification(QueuePair& qp, const abi::QpAttributes& wanted,
                                 std::uint32_t mask) = 0;
    // The QP starts no more requests. Verbs::note_drained is due once those under way have ended.
    virtual void on_draining(QueuePair& qp) = 0;
    // The QP's queues have been emptied, and it has yet to lose its attributes.
    virtual void on_reset(QueuePair& qp) = 0;
    // The control thread may destroy the QP afterwards, so it must be in none of the transport's
    // lists.
    virtual void on_removal(QueuePair& qp) = 0;
    // A multicast group has gained its first QP, or lost its last.
    virtual void on_membership(const Gid& group, bool joined) = 0;

    // ---- What has gone wrong

    // The QP is about to be flushed, after which its program may reuse any memory.
    virtual void on_error(QueuePair& qp) = 0;
    virtual void on_sends_flushed(QueuePair& qp) = 0;
    // The SRQ has been destroyed in which a message for this XRC QP was arriving.
    virtual void on_receive_lost(QueuePair& qp) = 0;
    // A peer's bytes could not be placed. The transport stops the reliable QP when it has answered
    // the requests that came before, or at once on finish_refusal().
    virtual void on_fault(QueuePair& qp, const Fault& fault) = 0;
    virtual void finish_refusal(QueuePair& qp) = 0;

    // Ends every call into the core that may have placed bytes or completed work.
    virtual void finish_call() = 0;

protected:
    ~Transport() = default;
};

}  // namespace uroce
