#include "lab/procedures/session.hpp"

#include <fmt/core.h>

#include <utility>

namespace uroce::tester {
namespace {

constexpr unsigned marker_flow = 0;
constexpr std::uint32_t marker_bytes = 64;

}  // namespace

Session::Session(Testbed& testbed, const Setup& setup, Ports ports, TrafficClass lossless,
                 unsigned& epoch)
    : testbed_(testbed),
      setup_(setup),
      ports_(std::move(ports)),
      lossless_(lossless),
      epoch_(epoch) {}

std::uint32_t Session::wire_bytes(std::uint32_t payload_bytes) const {
    return wire::bytes_on_wire(stream_frame_bytes(payload_bytes, setup_.ipv6, setup_.tagged));
}

void Session::order_all(const Order& order) {
    for (const unsigned port : ports_) orders_[port].push_back(order);
}

void Session::run(Time duration) {
    do {
        const Time step = std::min(duration, setup_.timing.longest_step);
        seen_ = testbed_.step(std::exchange(orders_, {}), step, ports_);
        elapsed_ += step;
        duration -= step;
    } while (duration > Time{});
    look_for_mishaps();
}

// The steps grow, so that a short wait is not overshot and a long one is not dear.
bool Session::run_until(const std::function<bool()>& done, Time patience) {
    const Time began = elapsed_;
    do {
        run(std::max(setup_.timing.settle, (elapsed_ - began) / 8));
        if (done()) return true;
    } while (elapsed_ - began < patience);
    return false;
}

bool Session::run_while_moving(const std::function<bool()>& done,
                               const std::function<std::uint64_t()>& progress) {
    for (;;) {
        const std::uint64_t before = progress();
        if (!run_until([&] { return done() || progress() != before; }, setup_.timing.patience)) {
            return false;
        }
        if (done()) return true;
    }
}

void Session::run_until_time(unsigned port, Time time) {
    do {
        run(std::clamp(time - now(port), Time{}, setup_.timing.longest_step));
    } while (now(port) < time);
}

void Session::look_for_mishaps() {
    for (const unsigned port : ports_) {
        if (!mishap_.empty()) return;
        const Time pause = wire::pause_time(wire::longest_pause_quanta, rate(port));
        const PortCounts& counts = seen(port).port;
        if (counts.dropped != 0) {
            mishap_ = fmt::format("the tester's port {} dropped frames itself", name(port));
        } else if (counts.orders_lapsed) {
            mishap_ = fmt::format("the tester's port {} stopped for want of orders", name(port));
        } else if (counts.storm.longest_gap > pause * 9 / 10) {
            mishap_ = fmt::format(
                "the tester's port {} left a gap of {:.0f} us in its storm, and a pause lasts "
                "{:.0f} us",
                name(port), seconds_in(counts.storm.longest_gap) * 1e6, seconds_in(pause) * 1e6);
        }
    }
}

void Session::start_over() {
    flows_.clear();
    order_all([epoch = ++epoch_, priority = lossless_.priority](TesterPort& port) {
        port.clear(epoch, priority);
    });
    run(setup_.timing.settle);
}

void Session::introduce_ports() {
    const auto first_without = [&](bool PortCounts::*quality) {
        return std::ranges::find_if(ports_,
                                    [&](unsigned port) { return !(seen(port).port.*quality); });
    };
    const auto all_have = [&](bool PortCounts::*quality) {
        return run_until([&] { return first_without(quality) == ports_.end(); },
                         setup_.timing.link_patience);
    };
    if (first_without(&PortCounts::up) != ports_.end() && !all_have(&PortCounts::up)) {
        throw Undecidable(
            fmt::format("the link of port {} is down", name(*first_without(&PortCounts::up))));
    }
    order_all([peers = ports_](TesterPort& port) { port.find_peers(peers); });
    if (all_have(&PortCounts::knows_peers)) return;
    const unsigned lost = *first_without(&PortCounts::knows_peers);
    throw Inconclusive(fmt::format(
        "port {} finds no way to {}; check the cables, addresses, gateways and VLANs", name(lost),
        ports_.size() == 2 ? name(ports_[0] + ports_[1] - lost) : "a peer"));
}

Flow Session::add_flow(unsigned from, unsigned to, TrafficClass traffic_class,
                       const std::string& label) {
    const auto number = static_cast<unsigned>(marker_flow + 1 + flows_.size());
    assert(number < max_flows);
    flows_.push_back({number, from, to, traffic_class,
                      name(from) + " to " + name(to) + (label.empty() ? "" : ", ") + label});
    return flows_.back();
}

void Session::start_stream(const Flow& flow, StreamOrder stream) {
    stream.flow = flow.number;
    stream.peer = flow.to;
    stream.traffic_class = flow.traffic_class;
    if (stream.payload_bytes == 0) stream.payload_bytes = setup_.payload_bytes;
    order(flow.from, [stream](TesterPort& port) { port.start(stream); });
}

void Session::connect(const std::vector<Flow>& flows, bool with_dcqcn, Time ack_timeout) {
    for (const unsigned port : ports_) {
        TransportOrder transport{.traffic_class = lossless_,
                                 .cnp_class = setup_.cnp,
                                 .dcqcn = with_dcqcn ? std::optional(setup_.dcqcn) : std::nullopt,
                                 .path_mtu = setup_.payload_bytes,
                                 .ack_timeout = ack_timeout};
        for (const Flow& flow : flows) {
            if (flow.from == port || flow.to == port) transport.flows.push_back(flow.number);
        }
        if (transport.flows.empty()) continue;
        order(port, [transport](TesterPort& own) { own.open(transport); });
    }
    run({});
    for (const Flow& flow : flows) {
        for (const auto& ends : {std::pair(flow.from, flow.to), std::pair(flow.to, flow.from)}) {
            const unsigned peer = ends.second;
            const Endpoint remote =
                *std::ranges::find(seen(peer).endpoints, flow.number, &Endpoint::flow);
            order(ends.first, [remote, peer](TesterPort& port) { port.connect(remote, peer); });
        }
    }
    run({});
}

void Session::start_work(const Flow& flow, WorkOrder work) {
    work.flow = flow.number;
    order(flow.from, [work](TesterPort& port) { port.start(work); });
}

void Session::stop_traffic() {
    order_all([](TesterPort& port) { port.stop_traffic(); });
    run({});
}

void Session::await_arrivals(const std::vector<Flow>& flows) {
    const auto has_come = [&](const Flow& flow) { return receiver(flow).received != 0; };
    run_until([&] { return std::ranges::all_of(flows, has_come); }, setup_.timing.patience);
}

bool Session::drain(const std::vector<Flow>& flows) {
    return run_while_moving([&] { return missing(flows) == 0; },
                            [&] { return total(flows, &FlowCounts::received); });
}

std::function<bool()> Session::send_marker(unsigned from, unsigned to, TrafficClass traffic_class) {
    const Flow marker{marker_flow, from, to, traffic_class, {}};
    start_stream(marker, {.payload_bytes = marker_bytes, .frames = 1});
    return [this, marker, before = receiver(marker).received] {
        return receiver(marker).received != before;
    };
}

void Session::empty_queues() {
    stop_traffic();
    run(setup_.timing.settle);
    for (const Flow& flow : flows_) {
        if (missing(flow) == 0) continue;
        run_while_moving(send_marker(flow.from, flow.to, flow.traffic_class),
                         [&] { return total(flows_, &FlowCounts::received); });
    }
}

bool Session::flush(unsigned from, unsigned to, TrafficClass traffic_class) {
    return run_until(send_marker(from, to, traffic_class), setup_.timing.patience);
}

void Session::begin_storm(unsigned port, const StormOrder& storm, unsigned witness) {
    order(port, [storm](TesterPort& own) { own.begin_storm(storm); });
    if (!flush(port, witness, setup_.lossy)) {
        throw Inconclusive(fmt::format("a frame from {} did not reach {} as a storm began",
                                       name(port), name(witness)));
    }
}

void Session::end_storm(unsigned port) {
    order(port, [](TesterPort& own) { own.end_storm(); });
}

std::uint64_t Session::missing(const Flow& flow) const {
    const std::uint64_t sent = sender(flow).sent;
    return sent - std::min(sent, receiver(flow).received);
}

std::uint64_t Session::missing(const std::vector<Flow>& flows) const {
    std::uint64_t frames = 0;
    for (const Flow& flow : flows) frames += missing(flow);
    return frames;
}

std::uint64_t Session::total(const std::vector<Flow>& flows,
                             std::uint64_t FlowCounts::*count) const {
    std::uint64_t sum = 0;
    for (const Flow& flow : flows) sum += sender(flow).*count + receiver(flow).*count;
    return sum;
}

}  // namespace uroce::tester
