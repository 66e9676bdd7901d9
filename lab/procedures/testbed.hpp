// Where tester ports run. It is all that procedures know of the difference between real ports,
// several machines and virtual time.
#pragma once

#include <functional>
#include <map>

#include "lab/tester/tester_port.hpp"

namespace uroce::tester {

using Order = std::function<void(TesterPort&)>;
using Ports = std::vector<unsigned>;
using Orders = std::map<unsigned, std::vector<Order>>;  // by port
using Snapshot = std::map<unsigned, Observation>;       // by port

class Testbed {
public:
    virtual ~Testbed() = default;

    // Gives ports their orders, lets at least `duration` pass, and gathers what the `watched` ones
    // have seen. Ports take their orders at slightly different times, but all of them after every
    // port's last observation. Between steps they carry on.
    virtual Snapshot step(const Orders& orders, Time duration, const Ports& watched) = 0;
    // Where several groups of ports share the switch: until each has called this, or has ended.
    virtual void wait_for_other_groups() {}
};

}  // namespace uroce::tester
