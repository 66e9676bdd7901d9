// Which transitions exist, which attributes each takes, and which values they may have.
#include "verbs_core/registry.hpp"

namespace uroce {
namespace {

using abi::QpState;
using abi::QpType;
using namespace abi::qp_mask;

// By bit, without "IBV_QP_".
constexpr std::array mask_names{"STATE",
                                "CUR_STATE",
                                "EN_SQD_ASYNC_NOTIFY",
                                "ACCESS_FLAGS",
                                "PKEY_INDEX",
                                "PORT",
                                "QKEY",
                                "AV",
                                "PATH_MTU",
                                "TIMEOUT",
                                "RETRY_CNT",
                                "RNR_RETRY",
                                "RQ_PSN",
                                "MAX_QP_RD_ATOMIC",
                                "ALT_PATH",
                                "MIN_RNR_TIMER",
                                "SQ_PSN",
                                "MAX_DEST_RD_ATOMIC",
                                "PATH_MIG_STATE",
                                "CAP",
                                "DEST_QPN"};

constexpr std::uint32_t requester_only = retry_count | rnr_retry | initiator_depth;
constexpr std::uint32_t responder_only = responder_resources | min_rnr_timer;

struct Rule {
    std::uint32_t required;
    std::uint32_t optional;
};

// The rules name every attribute, and attributes_of() narrows them to one type of QP.
std::optional<Rule> rule_for(QpState from, QpState to) {
    constexpr std::uint32_t identity = pkey_index | port | access | qkey;
    constexpr std::uint32_t while_running =
        current_state | access | qkey | min_rnr_timer | migration_state | rate_limit;
    if (to == QpState::reset || to == QpState::error) return Rule{0, 0};
    if (to == QpState::init && from == QpState::reset) return Rule{identity, 0};
    if (to == QpState::init && from == QpState::init) return Rule{0, identity};
    if (to == QpState::rtr && from == QpState::init) {
        return Rule{path | path_mtu | destination_qpn | receive_psn | responder_only,
                    access | pkey_index | qkey};
    }
    if (to == QpState::rts && from == QpState::rtr) {
        return Rule{send_psn | timeout | requester_only, while_running};
    }
    if (to == QpState::rts && from >= QpState::rts && from != QpState::error) {
        return Rule{0, while_running};
    }
    if (to == QpState::sqd && from == QpState::rts) return Rule{0, notify_drained};
    if (to == QpState::sqd && from == QpState::sqd) {
        return Rule{0,
                    identity | path | timeout | requester_only | responder_only | migration_state};
    }
    return std::nullopt;
}

std::uint32_t attributes_of(QpType type) {
    constexpr std::uint32_t common =
        current_state | notify_drained | pkey_index | port | send_psn | rate_limit;
    constexpr std::uint32_t connected =
        common | access | path | path_mtu | destination_qpn | receive_psn | migration_state;
    if (type == QpType::ud) return common | qkey;
    return type == QpType::uc ? connected : connected | timeout | requester_only | responder_only;
}

// Each end of an XRC connection is only half a QP, but accepts the other half's attributes.
std::uint32_t ignored_by(QpType type) {
    if (type == QpType::xrc_send) return responder_only;
    return type == QpType::xrc_receive ? requester_only : 0;
}

std::string names_of(std::uint32_t mask) {
    std::string names;
    for (; mask != 0; mask &= mask - 1) {
        const auto bit = static_cast<std::size_t>(std::countr_zero(mask));
        names += names.empty() ? "" : " | ";
        names += (1U << bit) == rate_limit ? "IBV_QP_RATE_LIMIT"
                 : bit < mask_names.size() ? std::string("IBV_QP_") + mask_names[bit]
                                           : "bit " + std::to_string(bit);
    }
    return names;
}

std::optional<Refusal> check_ranges(const abi::QpAttributes& wanted, std::uint32_t mask) {
    struct Range {
        std::uint32_t attribute;
        std::uint32_t value;
        std::uint32_t least;
        std::uint32_t most;
    };
    const std::array<Range, 9> ranges{{
        {port, wanted.port, 1, 1},
        {pkey_index, wanted.pkey_index, 0, 0},
        {timeout, wanted.timeout, 0, 31},
        {min_rnr_timer, wanted.min_rnr_timer, 0, 31},
        {retry_count, wanted.retry_count, 0, 7},
        {rnr_retry, wanted.rnr_retry, 0, 7},
        {initiator_depth, wanted.initiator_depth, 0, abi::max_reads_in_flight},
        {responder_resources, wanted.responder_resources, 0, abi::max_reads_in_flight},
        {destination_qpn, wanted.destination_qpn, 0, mask_24_bits},
    }};
    for (const auto& [attribute, value, least, most] : ranges) {
        if ((mask & attribute) == 0 || (value >= least && value <= most)) continue;
        const std::string allowed = least == most ? "" : std::to_string(least) + " to ";
        return invalid(names_of(attribute) + " is " + std::to_string(value) + ", and must be " +
                       allowed + std::to_string(most));
    }
    return std::nullopt;
}

}  // namespace

std::optional<Refusal> Transport::check_transition(const QueuePair& qp, QpState to,
                                                   std::uint32_t mask) const {
    const std::string move = std::string("from ") + name_of(qp.state()) + " to " + name_of(to);
    const std::optional<Rule> rule = rule_for(qp.state(), to);
    if (!rule) return invalid("a QP cannot go " + move);

    const std::uint32_t own = attributes_of(qp.type);
    if (const std::uint32_t missing = rule->required & own & ~ignored_by(qp.type) & ~mask) {
        return invalid("to go " + move + ", this QP also needs " + names_of(missing));
    }
    if (const std::uint32_t extra = mask & ~state & ~((rule->required | rule->optional) & own)) {
        return invalid("going " + move + ", this QP does not take " + names_of(extra));
    }
    return std::nullopt;
}

std::optional<Refusal> Registry::check_modification(const QueuePair& qp,
                                                    const abi::QpAttributes& wanted,
                                                    std::uint32_t mask) const {
    if ((mask & alternate_path) != 0)
        return Refusal{EOPNOTSUPP, "alternate paths are not supported"};
    if ((mask & current_state) != 0 && wanted.current_state != qp.state()) {
        return invalid("the QP is not in the state that cur_qp_state names");
    }
    if ((mask & qkey) != 0 && wanted.qkey == management_qkey)
        return Refusal{EPERM, "Q_Key 0x80010000 is the connection manager's"};
    const QpState to = (mask & state) != 0 ? wanted.state : qp.state();
    if (to > QpState::error) return invalid("there is no such QP state");
    auto refusal = transport().check_transition(qp, to, mask);
    if (!refusal) refusal = check_ranges(wanted, mask & ~ignored_by(qp.type));
    return refusal ? refusal : transport().check_path(wanted, mask);
}

}  // namespace uroce
