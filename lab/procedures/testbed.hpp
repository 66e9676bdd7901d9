// Where tester ports run. It is all that procedures know of the difference between real ports,
// several machines and virtual time.
#pragma once

#include <functional>

#include "lab/tester/tester_port.hpp"

namespace uroce::tester {

using Order = std::function<void(TesterPort&)>;
using Orders = std::vector<std::vector<Order>>;  // for each port
using Snapshot = std::vector<Observation>;       // for each port

class Testbed {
public:
    virtual ~Testbed() = default;

    // Gives every port its orders, lets at least `duration` pass, and gathers what they have seen.
    // Ports take their orders at slightly different times, but all of them after every port's
    // last observation. Between steps they carry on.
    virtual Snapshot step(const Orders& orders, Time duration) = 0;
};

}  // namespace uroce::tester
