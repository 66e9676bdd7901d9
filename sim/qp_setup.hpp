// The steps that take a QP from reset to where it can work.
#pragma once

#include "roce_engine/engine.hpp"

namespace uroce::sim {

// Goes on from the QP's present state. Throws if the engine refuses.
void bring_up(Engine& engine, RoceQp& qp, abi::QpAttributes attributes, Time now,
              abi::QpState last = abi::QpState::rts);

}  // namespace uroce::sim
