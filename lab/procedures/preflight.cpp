// Before any procedure: does one port reach another, at full size, in the planned class?
#include <fmt/format.h>

#include "lab/procedures/procedure.hpp"

namespace uroce::tester {
namespace {

constexpr std::uint32_t small_bytes = 64;
constexpr std::uint32_t growth_bytes = 4;
constexpr std::uint64_t probe_frames = 4;

Flow add_flow(Trial& trial, TrafficClass traffic_class) {
    return trial.add_flow(trial.first_sender(), trial.turn.receiver, traffic_class);
}

// Sends a few frames in each class. Returns the flows that lost all.
std::vector<Flow> probe(Trial& trial, std::uint32_t payload_bytes) {
    trial.start_over();
    for (const TrafficClass planned : {trial.lossless(), trial.setup().lossy, trial.setup().cnp}) {
        // CNPs are small.
        const bool is_cnp = trial.flows().size() == 2;
        trial.start_stream(add_flow(trial, planned),
                           {.ecn_capable = true,
                            .payload_bytes = is_cnp ? small_bytes : payload_bytes,
                            .bits_per_second = 5 * trial.ordered_bits_per_second(),
                            .frames = probe_frames});
    }
    trial.await_arrivals(trial.flows());
    std::vector<Flow> cut = trial.flows();
    std::erase_if(cut, [&](const Flow& flow) { return trial.receiver(flow).received != 0; });
    return cut;
}

// Of IP packets, as an MTU counts them.
std::uint32_t packet_bytes(const Trial& trial, std::uint32_t payload_bytes) {
    return stream_frame_bytes(payload_bytes, trial.setup().ipv6, false) - wire::ethernet_bytes;
}

// The frames grow, so the number that arrive gives the longest.
std::uint32_t longest_packet(Trial& trial, TrafficClass traffic_class) {
    trial.start_over();
    const Flow flow = add_flow(trial, traffic_class);
    const std::uint64_t frames = (trial.setup().payload_bytes - small_bytes) / growth_bytes;
    trial.start_stream(flow, {.payload_bytes = small_bytes + growth_bytes,
                              .bits_per_second = 20 * trial.ordered_bits_per_second(),
                              .frames = frames,
                              .growth_bytes = growth_bytes});
    const auto sent = [&] { return trial.sender(flow).sent; };
    trial.run_while_moving([&] { return sent() == frames; }, sent);
    trial.empty_queues();
    const auto arrived = static_cast<std::uint32_t>(trial.receiver(flow).received);
    return packet_bytes(trial, small_bytes + growth_bytes * arrived);
}

void check_marking(Trial& trial) {
    for (const Flow& flow : trial.flows()) {
        const std::uint8_t arrived = trial.receiver(flow).traffic_class;
        const unsigned dscp = flow.traffic_class.dscp;
        if (arrived >> 2 != static_cast<int>(dscp)) {
            trial.fail({{flow.from, flow.to},
                        fmt::format("the switch rewrites DSCP {} to {}", dscp, arrived >> 2),
                        fmt::format("DSCP {}", dscp),
                        fmt::format("DSCP {}", arrived >> 2)});
        } else if ((arrived & wire::ecn::mask) == wire::ecn::not_capable) {
            trial.fail({{flow.from, flow.to},
                        "the switch clears the ECN bits",
                        "ECN-capable",
                        "not ECN-capable"});
        }
    }
}

bool check_path(Trial& trial) {
    const Ports path{trial.first_sender(), trial.turn.receiver};
    std::vector<Flow> cut = probe(trial, small_bytes);
    if (cut.size() == trial.flows().size())
        throw Inconclusive("small frames do not get from " + cut.front().name);
    if (!cut.empty()) {
        trial.fail({path, fmt::format("the switch drops DSCP {}", cut.front().traffic_class.dscp),
                    "all arrive", trial.arrivals_text(cut.front()), true});
        return false;
    }
    check_marking(trial);

    const std::uint32_t payload = trial.setup().payload_bytes;
    cut = probe(trial, payload);
    if (cut.empty()) {
        trial.add_figure("payload carried", payload, "bytes", fmt::format("{} bytes", payload));
        return true;
    }
    const TrafficClass traffic_class = cut.front().traffic_class;
    const std::string cause =
        cut.size() > 1 ? "the switch's MTU is too small"
                       : fmt::format("the queue of DSCP {} is too small", traffic_class.dscp);
    trial.fail({{path[1], path[0]},
                "small frames get through, but not those of full size: " + cause,
                fmt::format("packets of {} bytes", packet_bytes(trial, payload)),
                fmt::format("at most {} bytes", longest_packet(trial, traffic_class)),
                true});
    return false;
}

using Holders = std::array<PrioritySet, dscp_count>;  // for each DSCP, the pauses that hold it

void find_held(Trial& trial, std::uint8_t priority, const std::vector<TrafficClass>& classes,
               Holders& holders) {
    trial.start_over();
    trial.begin_storm(trial.turn.receiver, {.priority = priority}, trial.first_sender());
    for (const TrafficClass traffic_class : classes) add_flow(trial, traffic_class);
    // Twice, so that a frame of the second round shows the first to have been through the switch.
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
    if (trial.missing(trial.flows()) != 0) trial.run(4 * trial.setup().timing.settle);

    for (const Flow& flow : trial.flows()) {
        if (trial.receiver(flow).received == 0)
            holders[flow.traffic_class.dscp] |= only_priority(priority);
    }
    trial.end_storm(trial.turn.receiver);
    trial.drain(trial.flows());
}

std::string priorities_text(PrioritySet priorities) {
    std::vector<unsigned> list;
    for (unsigned priority = 0; priority < priority_count; ++priority) {
        if (contains(priorities, priority)) list.push_back(priority);
    }
    return fmt::format("{}", fmt::join(list, " and "));
}

Fault misplaced(const Trial& trial, TrafficClass planned, PrioritySet holders) {
    const std::string found = priorities_text(holders);
    return {{trial.first_sender(), trial.turn.receiver},
            contains(holders, planned.priority)
                ? fmt::format("pauses on priorities {} hold DSCP {}: they share a queue", found,
                              planned.dscp)
                : fmt::format("DSCP {} is on the wrong priority: {} and not {}", planned.dscp,
                              found, planned.priority),
            fmt::format("priority {}", planned.priority),
            "priority " + found,
            true};
}

// A pause holds the frames of its priority, which shows the priority of any class that has PFC.
std::string check_priorities(Trial& trial) {
    const TrafficClass& lossless = trial.lossless();
    const std::array planned{lossless, trial.setup().lossy, trial.setup().cnp};
    std::vector<TrafficClass> classes = trial.reference_classes();
    classes.insert(classes.end(), planned.begin(), planned.end());
    Holders holders{};
    for (std::uint8_t priority = 0; priority < priority_count; ++priority)
        find_held(trial, priority, classes, holders);

    for (const TrafficClass own : planned) {
        if ((holders[own.dscp] & ~only_priority(own.priority)) != 0)
            trial.fail(misplaced(trial, own, holders[own.dscp]));
    }
    const std::string due = fmt::format("priority {}", lossless.priority);
    if (holders[lossless.dscp] == only_priority(lossless.priority)) {
        trial.outcome.confirms_priority = true;
        trial.add_figure(fmt::format("priority of DSCP {}", lossless.dscp), lossless.priority, "",
                         std::to_string(lossless.priority));
        return fmt::format("DSCP {} is on {}", lossless.dscp, due);
    }
    PrioritySet obeyed = 0;
    for (const PrioritySet priorities : holders) obeyed |= priorities;
    if (contains(obeyed, lossless.priority)) {
        trial.fail(
            {{trial.first_sender(), trial.turn.receiver},
             fmt::format("no pause holds DSCP {}, so it is on the wrong priority", lossless.dscp),
             due,
             "a priority without PFC",
             true});
    } else if (obeyed != 0) {
        trial.fail({{trial.turn.receiver, trial.first_sender()},
                    fmt::format("no pause holds DSCP {}: PFC is off for {}", lossless.dscp, due),
                    "PFC on " + due,
                    "PFC on " + priorities_text(obeyed)});
    }
    // Whether PFC should be on, and whether the pauses left the tester, is for procedures to say.
    trial.outcome.untold = "some pauses held no frame, and so showed no priority";
    return "no pause held any frame";
}

}  // namespace

void run_preflight(Trial& trial) {
    if (!check_path(trial)) return;
    trial.outcome.carried_frames = true;
    if (trial.setup().tagged) {
        trial.outcome.untold =
            "VLAN tags carry the planned priorities too, so a switch that goes by those passes "
            "whatever its DSCP map";
    }
    trial.conclude("frames of full size arrive with DSCP kept; " + check_priorities(trial));
}

}  // namespace uroce::tester
