// Before any procedure: do the ports reach each other, at full size, in the planned class?
#include <fmt/format.h>

#include "lab/procedures/procedure.hpp"

namespace uroce::tester {
namespace {

constexpr std::uint32_t small_bytes = 64;
constexpr std::uint64_t probe_frames = 4;
constexpr std::string_view payload_figure = "payload carried";

void find_peers(Trial& trial, const std::vector<unsigned>& ports) {
    std::string complaint;
    const auto all_found = [&] {
        for (const unsigned port : ports) {
            complaint = fmt::format("the link of port {} is down", trial.name(port));
            if (!trial.seen(port).port.up) return false;
        }
        for (const unsigned port : ports) {
            for (const unsigned peer : ports) {
                complaint = fmt::format(
                    "port {} finds no way to {}; check the cables, addresses, gateways and VLANs",
                    trial.name(port), trial.name(peer));
                if (trial.seen(port).resolved.at(peer) == 0) return false;
            }
        }
        return true;
    };
    trial.order_all([](TesterPort& port) { port.find_peers(); });
    if (!trial.run_until(all_found, trial.setup().timing.link_patience)) {
        throw Inconclusive(complaint);
    }
    // A link that was down has missed the first announcement.
    trial.order_all([](TesterPort& port) { port.find_peers(); });
}

// Sends a few frames from each port to the next and back. Returns a flow that lost all, if any.
std::optional<Flow> probe(Trial& trial, const std::vector<unsigned>& ports,
                          TrafficClass traffic_class, std::uint32_t payload_bytes) {
    trial.start_over();
    for (std::size_t i = 0; i < ports.size(); ++i) {
        const unsigned next = ports[(i + 1) % ports.size()];
        for (const Flow& flow : {trial.add_flow(ports[i], next, traffic_class),
                                 trial.add_flow(next, ports[i], traffic_class)}) {
            trial.start_stream(flow, {.ecn_capable = true,
                                      .payload_bytes = payload_bytes,
                                      .bits_per_second = trial.setup().link_bits_per_second / 10,
                                      .frames = probe_frames});
        }
    }
    const auto is_cut = [&](const Flow& flow) { return trial.receiver(flow).received == 0; };
    trial.run_until([&] { return std::ranges::none_of(trial.flows(), is_cut); },
                    trial.setup().timing.patience);
    const auto found = std::ranges::find_if(trial.flows(), is_cut);
    return found != trial.flows().end() ? std::optional(*found) : std::nullopt;
}

void check_marking(Trial& trial) {
    for (const Flow& flow : trial.flows()) {
        const std::uint8_t arrived = trial.receiver(flow).traffic_class;
        if (arrived >> 2 != flow.traffic_class.dscp) {
            trial.fail(fmt::format("the switch rewrites DSCP {} to {}, from {}",
                                   flow.traffic_class.dscp, arrived >> 2, flow.name));
        } else if ((arrived & wire::ecn::mask) == wire::ecn::not_capable) {
            trial.fail("the switch clears the ECN bits, from " + flow.name);
        }
    }
}

bool check_paths(Trial& trial, const std::vector<unsigned>& ports) {
    const Setup& setup = trial.setup();
    if (const auto flow = probe(trial, ports, setup.lossy, small_bytes)) {
        throw Inconclusive(fmt::format("small frames do not get from {}", flow->name));
    }
    for (const TrafficClass traffic_class : {setup.lossy, setup.cnp, trial.lossless()}) {
        if (const auto flow = probe(trial, ports, traffic_class, small_bytes)) {
            trial.fail(
                fmt::format("the switch drops DSCP {}, from {}", traffic_class.dscp, flow->name));
            return false;
        }
        check_marking(trial);
    }
    if (const auto flow = probe(trial, ports, trial.lossless(), setup.payload_bytes)) {
        trial.fail(fmt::format(
            "small frames get from {}, but not those of {} bytes: the switch's MTU is too small",
            flow->name, stream_frame_bytes(setup.payload_bytes, setup.ipv6, setup.tagged) + 4));
        return false;
    }
    trial.add_figure(std::string(payload_figure), setup.payload_bytes, "bytes");
    return true;
}

// Which of `classes` wait while the receiver pauses a priority.
std::vector<unsigned> held_dscps(Trial& trial, std::uint8_t priority,
                                 const std::vector<TrafficClass>& classes) {
    const unsigned from = trial.first_sender();
    const unsigned to = trial.test.receiver;
    trial.start_over();
    trial.begin_storm(to, {.priority = priority}, from);
    // Twice, so that a frame of the second round shows the first to have been through the switch.
    for (const TrafficClass traffic_class : classes) trial.add_flow(from, to, traffic_class);
    const auto received = [&] { return trial.total(trial.flows(), &FlowCounts::received); };
    for (unsigned round = 1; round <= 2; ++round) {
        for (const Flow& flow : trial.flows()) {
            trial.start_stream(flow, {.payload_bytes = small_bytes, .frames = 1});
        }
        const auto has_come = [&](const Flow& flow) {
            return trial.receiver(flow).received >= round;
        };
        trial.run_until([&] { return std::ranges::any_of(trial.flows(), has_come); },
                        trial.setup().timing.patience);
    }
    if (received() != 2 * classes.size()) trial.run(4 * trial.setup().timing.settle);

    std::vector<unsigned> held;
    for (const Flow& flow : trial.flows()) {
        if (trial.receiver(flow).received == 0) held.push_back(flow.traffic_class.dscp);
    }
    trial.end_storm(to);
    trial.drain(trial.flows());
    return held;
}

std::string check_priorities(Trial& trial) {
    const TrafficClass& lossless = trial.lossless();
    std::vector<TrafficClass> classes{lossless, trial.setup().lossy, trial.setup().cnp};
    // One DSCP of each usual priority, to learn which ones the switch obeys at all.
    for (std::uint8_t priority = 0; priority < priority_count; ++priority) {
        classes.push_back({static_cast<std::uint8_t>(8 * priority + 1), priority});
    }
    std::vector<unsigned> obeyed;
    std::optional<unsigned> holder;
    std::string stray;
    for (std::uint8_t priority = 0; priority < priority_count; ++priority) {
        const std::vector<unsigned> held = held_dscps(trial, priority, classes);
        if (!held.empty()) obeyed.push_back(priority);
        if (std::ranges::count(held, lossless.dscp) != 0) holder = priority;
        for (const TrafficClass other : {trial.setup().lossy, trial.setup().cnp}) {
            if (priority == other.priority || std::ranges::count(held, other.dscp) == 0) continue;
            stray = fmt::format(
                "a pause on priority {} holds DSCP {}, which is planned for {}: it is on the wrong "
                "priority, or shares a queue",
                priority, other.dscp, other.priority);
        }
    }
    if (holder == lossless.priority) {
        if (!stray.empty()) trial.fail(stray);
        return fmt::format("DSCP {} is on priority {}", lossless.dscp, lossless.priority);
    }
    if (holder) {
        trial.fail(fmt::format("DSCP {} is on the wrong priority: {} and not {}", lossless.dscp,
                               *holder, lossless.priority));
    } else if (!obeyed.empty()) {
        trial.fail(fmt::format(
            "no pause holds DSCP {}, so it is on the wrong priority: PFC is on only for {}",
            lossless.dscp, fmt::join(obeyed, " and ")));
    }
    // Whether PFC should be on, and whether the pauses left the tester, is for procedures to say.
    return "no pause held any frame, so priorities were not checked";
}

}  // namespace

bool lets_tests_run(const Result& preflight_result) {
    return std::ranges::count(preflight_result.figures, payload_figure, &Figure::name) != 0;
}

void run_preflight(Trial& trial) {
    const std::vector<unsigned> ports = trial.test.ports();
    find_peers(trial, ports);
    if (!check_paths(trial, ports)) return;
    const std::string priorities = check_priorities(trial);
    trial.conclude(fmt::format("{} ports reach each other at full size, with DSCP kept; {}",
                               ports.size(), priorities));
}

}  // namespace uroce::tester
