// Which queue does each class join? Pauses show that only for priorities that have PFC. But frames
// keep their order only within a queue. So behind a backlog of one class the sender sends a probe
// of every other, and then a last frame of the first. A probe that arrives between the two shares
// their queue.
#include <fmt/format.h>

#include "lab/procedures/procedure.hpp"

namespace uroce::tester {
namespace {

constexpr std::uint32_t most_payload_bytes = 1024;
constexpr std::uint32_t probe_bytes = 64;
// A scheduler may chance to turn to the probes just as one backlog ends, but not with both.
constexpr std::array<std::uint64_t, 2> backlog_frames{64, 89};
constexpr std::uint64_t least_backlog_frames = 4;

using Classes = std::vector<TrafficClass>;

// The other senders keep the receiver's link nearly full, so that most of what the first adds must
// wait. If it were all, two queues could fill alike and be taken for one.
void keep_receiver_busy(Trial& trial, TrafficClass traffic_class, std::uint32_t payload_bytes) {
    const unsigned receiver = trial.turn.receiver;
    const auto helpers = std::span(trial.turn.senders).subspan(1);
    const double most = trial.setup().total_rate(helpers);
    const double rate =
        trial.rate(receiver) - std::min(trial.rate(receiver), trial.rate(trial.first_sender())) / 5;
    for (const unsigned helper : helpers) {
        trial.start_stream(
            trial.add_flow(helper, receiver, traffic_class),
            {.payload_bytes = payload_bytes, .bits_per_second = rate * trial.rate(helper) / most});
    }
    trial.await_arrivals(trial.flows());
}

// Whether more came to the switch during the burst than the receiver's link could take.
bool had_to_queue(const Trial& trial, const Flow& burst, std::uint32_t payload_bytes) {
    const FlowCounts sent = trial.sender(burst);
    const FlowCounts came = trial.receiver(burst);
    const auto frame_time = [&](unsigned port) {
        return seconds_in(time_for(trial.wire_bytes(payload_bytes), trial.rate(port)));
    };
    const auto frames = static_cast<double>(sent.sent);
    const double entering =
        std::max(seconds_in(sent.last_sent - sent.first_sent), frames * frame_time(burst.from));
    return static_cast<double>(came.last_place - came.first_place) >
           entering / frame_time(burst.to) + frames / 3;
}

// Returns those of `others` that stayed in order with `own`. A queue that overflows, and so loses
// probes, is given a smaller backlog.
Classes in_order_with(Trial& trial, TrafficClass own, const Classes& others, std::uint64_t frames) {
    const std::uint32_t payload = std::min(trial.setup().payload_bytes, most_payload_bytes);
    const auto send = [&](TrafficClass traffic_class, std::uint32_t bytes, std::uint64_t count) {
        Flow flow = trial.add_flow(trial.first_sender(), trial.turn.receiver, traffic_class);
        trial.start_stream(flow, {.payload_bytes = bytes, .frames = count, .waits_its_turn = true});
        return flow;
    };
    trial.start_over();
    keep_receiver_busy(trial, own, payload);
    const Flow burst = send(own, payload, frames);
    std::vector<Flow> probes;
    for (const TrafficClass other : others) probes.push_back(send(other, probe_bytes, 1));
    const Flow last = send(own, probe_bytes, 1);

    const auto has_come = [&](const Flow& flow) { return trial.receiver(flow).received != 0; };
    const Timing& timing = trial.setup().timing;
    trial.await_arrivals({burst});
    trial.run_until([&] { return has_come(last); },
                    20 * timing.settle +
                        time_for(4 * frames * payload, slowest_rate(trial.setup(), trial.turn)));
    trial.empty_queues();

    const bool overflowed = trial.missing(burst) + trial.missing(last) != 0;
    if (overflowed && frames >= 2 * least_backlog_frames)
        return in_order_with(trial, own, others, frames / 2);
    if (!has_come(last)) {
        throw Undecidable(
            fmt::format("the queue of DSCP {} is too small to show its order", own.dscp));
    }

    Classes in_order;
    for (const Flow& probe : probes) {
        const std::uint64_t place = trial.receiver(probe).last_place;
        if (place > trial.receiver(burst).last_place && place < trial.receiver(last).last_place)
            in_order.push_back(probe.traffic_class);
    }
    if (in_order.size() == others.size() && !had_to_queue(trial, burst, payload))
        throw Inconclusive("the tester did not send fast enough to make frames queue");
    return in_order;
}

struct Placing {
    TrafficClass planned;
    const char* label;
    Classes others{};   // the references, and the planned classes that should be elsewhere
    Classes sharers{};  // those of the others that are in its queue
    std::optional<unsigned> priority{};
    std::optional<TrafficClass> intruder{};

    bool is_elsewhere() const { return priority && *priority != planned.priority; }
};

// Where the switch keeps the usual map, just one reference shares the queue, and gives its number.
void read_sharers(Placing& placing, const Classes& references) {
    Classes landmarks;
    placing.intruder.reset();
    for (const TrafficClass sharer : placing.sharers) {
        if (std::ranges::count(references, sharer) == 0) {
            placing.intruder = sharer;
        } else {
            landmarks.push_back(sharer);
        }
    }
    placing.priority.reset();
    if (landmarks.size() == 1) placing.priority = landmarks.front().priority;
}

void find_place(Trial& trial, Placing& placing, const Classes& planned) {
    const Classes references = trial.reference_classes();
    placing.others = references;
    for (const TrafficClass other : planned) {
        if (other.priority != placing.planned.priority) placing.others.push_back(other);
    }
    placing.sharers = placing.others;
    for (const std::uint64_t frames : backlog_frames) {
        const Classes found = in_order_with(trial, placing.planned, placing.others, frames);
        std::erase_if(placing.sharers,
                      [&](TrafficClass other) { return std::ranges::count(found, other) == 0; });
        read_sharers(placing, references);
        if (placing.priority == placing.planned.priority && !placing.intruder) return;
    }
}

void fail(Trial& trial, const Placing& placing, const std::string& what, std::string measured) {
    trial.fail({{trial.first_sender(), trial.turn.receiver},
                fmt::format("DSCP {}, of {}, {}", placing.planned.dscp, placing.label, what),
                fmt::format("priority {}", placing.planned.priority),
                std::move(measured),
                true});
}

}  // namespace

void run_priorities(Trial& trial) {
    const Classes planned{trial.lossless(), trial.setup().cnp, trial.setup().lossy};
    std::array<Placing, 3> placings{
        {{planned[0], "lossless traffic"}, {planned[1], "CNPs"}, {planned[2], "lossy traffic"}}};
    std::vector<std::string> findings;
    for (Placing& placing : placings) {
        find_place(trial, placing, planned);
        const auto [dscp, due] = placing.planned;
        if (placing.sharers == placing.others) {
            return fail(trial, placing,
                        "is in one queue with every other DSCP: the port does not trust DSCP",
                        "one queue for all");
        }
        if (!placing.priority) {
            findings.push_back(fmt::format("{} in a queue apart", dscp));
            if (placing.planned == trial.lossless()) continue;  // pauses have shown it
            trial.outcome.untold =
                "the switch does not keep the usual DSCP map, so only queues were told apart, and "
                "not the numbers of priorities without PFC";
            continue;
        }
        findings.push_back(fmt::format("{} on priority {}", dscp, *placing.priority));
        trial.add_figure(fmt::format("priority of DSCP {}", dscp), *placing.priority, "",
                         std::to_string(due));
        if (!placing.is_elsewhere()) continue;
        fail(trial, placing,
             fmt::format("is on the wrong priority: {} and not {}", *placing.priority, due),
             fmt::format("priority {}", *placing.priority));
    }
    for (const Placing& placing : placings) {
        if (!placing.intruder) continue;
        fail(trial, placing, fmt::format("shares a queue with DSCP {}", placing.intruder->dscp),
             fmt::format("the queue of DSCP {}", placing.intruder->dscp));
    }
    trial.outcome.confirms_priority = placings.front().priority == trial.lossless().priority;
    trial.conclude(fmt::format("DSCP {}", fmt::join(findings, ", ")));
}

}  // namespace uroce::tester
