// The QP state machine, as a program drives it.
#pragma once

#include <string>

#include "roce_engine/transport/core.hpp"

namespace uroce {

struct Refusal {
    int error;  // an errno
    std::string explanation;
};

// Changes nothing if it refuses.
std::optional<Refusal> modify_qp(Core& core, QueuePair& qp, const abi::QpAttributes& wanted,
                                 std::uint32_t mask);

abi::QpAttributes query_qp(const QueuePair& qp);

// What may be asked, in qp_rules.cpp.
std::optional<Refusal> check_modification(const EngineConfig& config, const QueuePair& qp,
                                          const abi::QpAttributes& wanted, std::uint32_t mask);

}  // namespace uroce
