// Tester ports on cables and NICs, in real time, in one process or several.
#pragma once

#include <map>

#include "lab/beds/ranks.hpp"
#include "lab/plan/plan.hpp"
#include "lab/procedures/testbed.hpp"

namespace uroce::tester {

class Poller;

class RealBed : public Testbed {
public:
    // Opens this rank's ports. If any rank cannot, all throw the same Mistake. Nothing is sent
    // before the first step.
    RealBed(const Plan& plan, Ranks& ranks);
    ~RealBed() override;

    Snapshot step(const Orders& orders, Time duration, const Ports& watched) override;

private:
    void open_ports();

    const Plan& plan_;
    Ranks& ranks_;
    std::map<std::optional<unsigned>, std::unique_ptr<Poller>> pollers_;  // by core
};

}  // namespace uroce::tester
