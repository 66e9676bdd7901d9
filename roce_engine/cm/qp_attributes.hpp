// What a program must set to take its QP to each state of a connection.
#pragma once

#include <optional>

#include "roce_engine/cm/connection.hpp"

namespace uroce::cm {

// `connection` is null before there is one. Nothing, if it is too early or too late for `state`.
std::optional<abi::CmQpChange> qp_change(abi::QpState state, abi::QpType type,
                                         const Connection* connection,
                                         const abi::CmOptions& options);

}  // namespace uroce::cm
