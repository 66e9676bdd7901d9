// Tester ports and the switch model in virtual time.
#pragma once

#include <deque>

#include "lab/plan/plan.hpp"
#include "lab/procedures/testbed.hpp"
#include "sim/fabric/fabric.hpp"

namespace uroce::tester {

class VirtualBed : public Testbed {
public:
    // Every port on one switch.
    VirtualBed(const Plan& plan, const sim::SwitchSettings& model);
    // Two ports of one rate on a short cable, and the others on nothing.
    VirtualBed(const Plan& plan, unsigned a, unsigned b);

    Snapshot step(const Orders& orders, Time duration, const Ports& watched) override;

private:
    // A tester port, with the plan's flaws between it and the wire.
    class Station final : public sim::Station {
    public:
        Station(const Plan& plan, unsigned index);

        void handle_frames(std::span<const Frame> frames, Time now) override;
        std::size_t poll_frames(std::span<Frame> buffers, Time now) override;
        void handle_timeouts(Time now) override { port.handle_timeouts(now); }
        bool wants_to_transmit() const override { return port.wants_to_transmit(); }
        Time next_deadline() const override { return port.next_deadline(); }

        TesterPort port;

    private:
        Flaws flaws_;
        Random random_;
    };

    std::deque<Station> stations_;
    sim::Fabric fabric_;
};

}  // namespace uroce::tester
