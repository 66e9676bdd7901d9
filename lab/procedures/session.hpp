// A procedure's hold on the tester: the orders that it gives, and what its ports have seen.
//
// Nothing here depends on a clock, or on which rank runs it. So every rank runs the same procedure
// on the same observations, and arrives at the same orders.
#pragma once

#include <stdexcept>

#include "lab/procedures/outcome.hpp"
#include "lab/procedures/setup.hpp"
#include "lab/procedures/testbed.hpp"

namespace uroce::tester {

// Ends a procedure that cannot say anything about the switch.
struct Inconclusive : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// The same, where the tester has done no wrong, so that another attempt would not help.
struct Undecidable : Inconclusive {
    using Inconclusive::Inconclusive;
};

struct Flow {
    unsigned number = 0;
    unsigned from = 0;
    unsigned to = 0;
    TrafficClass traffic_class;
    std::string name;
};

class Session {
public:
    // It touches only `ports`. `epoch` goes on counting from one session to the next.
    Session(Testbed& testbed, const Setup& setup, Ports ports, TrafficClass lossless,
            unsigned& epoch);

    const Setup& setup() const { return setup_; }
    const TrafficClass& lossless() const { return lossless_; }
    const std::string& name(unsigned port) const { return setup_.name(port); }
    double rate(unsigned port) const { return setup_.rate(port); }
    // What a stream's frame takes of the link.
    std::uint32_t wire_bytes(std::uint32_t payload_bytes) const;

    // ---- Steps. Orders wait for the next run.

    void order(unsigned port, Order order) { orders_[port].push_back(std::move(order)); }
    void order_all(const Order& order);
    void run(Time duration);
    // False if `done` does not hold within `patience`.
    bool run_until(const std::function<bool()>& done, Time patience);
    // Waits until `done` holds, or `progress` has stood still for the plan's patience.
    bool run_while_moving(const std::function<bool()>& done,
                          const std::function<std::uint64_t()>& progress);
    // Steps overshoot in real time, so this goes by the clock of `port`.
    void run_until_time(unsigned port, Time time);
    void wait_for_other_groups() { testbed_.wait_for_other_groups(); }

    // Ends all traffic and storms, and forgets the flows.
    void start_over();
    // Waits for the links, and until each port knows the way to the others.
    void introduce_ports();

    // ---- Traffic

    Flow add_flow(unsigned from, unsigned to, TrafficClass traffic_class,
                  const std::string& label = "");
    // The flow's own fields of `stream` are filled in. With no payload size, it is the plan's.
    void start_stream(const Flow& flow, StreamOrder stream = {});
    // Joins a QP at each end of every flow.
    void connect(const std::vector<Flow>& flows, bool with_dcqcn, Time ack_timeout);
    void start_work(const Flow& flow, WorkOrder work = {});
    void stop_traffic();
    // Until each flow has begun to arrive, or the plan's patience is over.
    void await_arrivals(const std::vector<Flow>& flows);
    // Waits for what has been sent. False if some of it does not come.
    bool drain(const std::vector<Flow>& flows);

    // Stops the traffic, and waits until the switch has sent or dropped it.
    void empty_queues();

    // Sends one frame, and waits for it. By then the switch has all that `from` sent before.
    bool flush(unsigned from, unsigned to, TrafficClass traffic_class);
    // Returns once the switch has the first pause frame, which `witness` tells.
    void begin_storm(unsigned port, const StormOrder& storm, unsigned witness);
    void end_storm(unsigned port);

    // ---- What the ports have seen

    const Snapshot& snapshot() const { return seen_; }
    const Observation& seen(unsigned port) const { return seen_.at(port); }
    Time now(unsigned port) const { return seen(port).port.now; }
    const std::vector<Flow>& flows() const { return flows_; }
    FlowCounts sender(const Flow& flow) const { return seen(flow.from).flow(flow.number); }
    FlowCounts receiver(const Flow& flow) const { return seen(flow.to).flow(flow.number); }
    std::uint64_t missing(const Flow& flow) const;
    std::uint64_t missing(const std::vector<Flow>& flows) const;
    // Adds up one count, which only one end of a flow keeps.
    std::uint64_t total(const std::vector<Flow>& flows, std::uint64_t FlowCounts::*count) const;
    bool is_held(unsigned port) const { return seen(port).port.held != 0; }

    // The first thing that the tester has done wrong, if any.
    const std::string& mishap() const { return mishap_; }

private:
    void look_for_mishaps();
    // Sends one frame. What it returns says whether that has come.
    std::function<bool()> send_marker(unsigned from, unsigned to, TrafficClass traffic_class);

    Testbed& testbed_;
    const Setup& setup_;
    const Ports ports_;
    const TrafficClass lossless_;
    unsigned& epoch_;
    Orders orders_;
    Snapshot seen_;
    std::vector<Flow> flows_;
    Time elapsed_{};
    std::string mishap_;
};

}  // namespace uroce::tester
