#include "sim/qp_setup.hpp"

#include <stdexcept>

namespace uroce::sim {
namespace {

using abi::QpState;
using abi::QpType;

std::uint32_t mask_to_reach(QpState target, QpType type) {
    using namespace abi::qp_mask;
    if (target == QpState::init) return pkey_index | port | (type == QpType::ud ? qkey : access);
    const bool reliable = type != QpType::ud && type != QpType::uc;
    if (target == QpState::rts) {
        return send_psn | (reliable ? timeout | retry_count | rnr_retry | initiator_depth : 0);
    }
    if (type == QpType::ud) return 0;
    return path | path_mtu | destination_qpn | receive_psn |
           (reliable ? responder_resources | min_rnr_timer : 0);
}

}  // namespace

void bring_up(Engine& engine, RoceQp& qp, abi::QpAttributes attributes, Time now, QpState last) {
    for (const QpState state : {QpState::init, QpState::rtr, QpState::rts}) {
        if (state <= qp.state() || state > last) continue;
        attributes.state = state;
        const std::uint32_t mask = abi::qp_mask::state | mask_to_reach(state, qp.type);
        if (const auto refusal = engine.registry().modify(qp, attributes, mask, now)) {
            throw std::runtime_error(refusal->explanation);
        }
    }
}

}  // namespace uroce::sim
