// The QP state machine, as a program drives it.
#include "verbs_core/verbs.hpp"

namespace uroce {
namespace {

using abi::QpAttributes;
using abi::QpState;
namespace qp_mask = abi::qp_mask;

void copy_attributes(QpAttributes& to, const QpAttributes& from, std::uint32_t mask) {
    const auto copy = [&](std::uint32_t attribute, auto member) {
        if ((mask & attribute) != 0) to.*member = from.*member;
    };
    copy(qp_mask::access, &QpAttributes::access);
    copy(qp_mask::port, &QpAttributes::port);
    copy(qp_mask::qkey, &QpAttributes::qkey);
    copy(qp_mask::path, &QpAttributes::path);
    copy(qp_mask::path_mtu, &QpAttributes::path_mtu_bytes);
    copy(qp_mask::timeout, &QpAttributes::timeout);
    copy(qp_mask::retry_count, &QpAttributes::retry_count);
    copy(qp_mask::rnr_retry, &QpAttributes::rnr_retry);
    copy(qp_mask::initiator_depth, &QpAttributes::initiator_depth);
    copy(qp_mask::min_rnr_timer, &QpAttributes::min_rnr_timer);
    copy(qp_mask::responder_resources, &QpAttributes::responder_resources);
    copy(qp_mask::destination_qpn, &QpAttributes::destination_qpn);
    copy(qp_mask::rate_limit, &QpAttributes::rate_limit_kbps);
}

}  // namespace

std::optional<Refusal> Registry::modify(QueuePair& qp, const QpAttributes& wanted,
                                        std::uint32_t mask, Time now) {
    Verbs& verbs = *cores_[qp.core];
    Transport& transport = verbs.transport();
    verbs.now = now;
    std::optional<Refusal> refusal = check_modification(qp, wanted, mask);
    if (!refusal) {
        copy_attributes(qp.attributes, wanted, mask);
        transport.on_modification(qp, wanted, mask);
        const bool notify_drained =
            (mask & qp_mask::notify_drained) != 0 && wanted.notify_drained != 0;
        if ((mask & qp_mask::state) != 0)
            verbs.enter(qp, transport.state_for(wanted.state), notify_drained);
        const bool has_local_peer =
            qp.type != abi::QpType::ud && transport.has_address(qp.attributes.path.destination);
        note_peer(qp, has_local_peer ? Qpn{qp.attributes.destination_qpn} : Qpn{});
    }
    transport.finish_call();
    return refusal;
}

void Verbs::enter(QueuePair& qp, QpState state, bool notify_drained) {
    if (state == QpState::reset) return reset(qp);
    if (state == QpState::error) return enter_error(qp);

    const QpState previous = std::exchange(qp.attributes.state, state);
    if (state == QpState::rts) {
        qp.attributes.draining = 0;
        if (previous == QpState::sqe) qp.failure = {};
    }
    if (state == QpState::sqd && previous == QpState::rts) {
        qp.attributes.draining = 1;
        qp.attributes.notify_drained = notify_drained ? 1 : 0;
        transport_.on_draining(qp);
    }
}

void Verbs::reset(QueuePair& qp) {
    qp.receives.abandon();
    if (qp.sends) qp.sends.discard_all();
    if (WorkQueue& receives = qp.receives.own.work) {
        receives.discard_all();
        receives.set_flushing(false);
    }
    transport_.on_reset(qp);
    qp.attributes = {};
    qp.failure = {};
}

}  // namespace uroce
