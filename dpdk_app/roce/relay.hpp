// Carries frames between two cores of one link. It is a cable whose ends are both ours.
#pragma once

#include <array>

#include "ports/cable/cable_port.hpp"

namespace uroce {

class Relay {
public:
    // Each end is woken through its core's eventfd.
    Relay(int first_eventfd, int second_eventfd);

    Port& first() { return ends_[0]; }
    Port& second() { return ends_[1]; }

private:
    std::array<cable::Connection, 2> connections_;
    std::array<CablePort, 2> ends_;
};

}  // namespace uroce
