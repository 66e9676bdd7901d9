// What one tester port has seen since it was last cleared. Every time is by that port's own clock,
// so only differences between times of one port mean anything.
#pragma once

#include <string>
#include <string_view>

#include "lab/tester/orders.hpp"
#include "roce_engine/counters.hpp"

namespace uroce::tester {

inline constexpr std::size_t max_latencies = 10'000, max_marks = 1 << 16, max_trace = 1 << 16;

// Of data frames, unless the name says otherwise.
struct FlowCounts {
    std::uint64_t sent = 0;
    std::uint64_t sent_bytes = 0;
    std::uint64_t retransmitted = 0;
    std::uint64_t messages = 0;
    std::uint64_t failed_messages = 0;
    std::uint64_t acks = 0;
    std::uint64_t naks = 0;
    std::uint64_t cnps_received = 0;
    Time first_sent{};  // only of streams
    Time last_sent{};

    std::uint64_t received = 0;
    std::uint64_t received_bytes = 0;
    std::uint64_t marked = 0;
    std::uint64_t cnps_sent = 0;
    std::uint8_t traffic_class = 0;  // of the last to arrive
    std::uint32_t first_psn = 0;     // of the first to arrive
    // Among all the data frames that the port has received, from 1.
    std::uint64_t first_place = 0;
    std::uint64_t last_place = 0;
    Time first_arrival{};
    Time last_arrival{};
    // The longest wait between two arrivals, and the arrival that ended it.
    Time longest_silence{};
    Time silence_ended{};

    Time work_began{};
    Time last_completion{};
};

struct StormCounts {
    std::uint64_t frames = 0;
    Time began{};
    Time ended = never;
    // If this reaches the length of a pause, the storm had a hole.
    Time longest_gap{};
    std::uint64_t bytes_received_since = 0;
};

struct PortCounts {
    Time now{};
    MacAddress mac{};
    bool up = true;
    bool knows_peers = false;  // the way to each that it was last told to find
    std::uint64_t received = 0;
    PrioritySet held = 0;                                // paused, with any lateness used up
    std::array<std::uint64_t, priority_count> pauses{};  // without those that end a pause
    std::uint64_t global_pauses = 0;
    Time paused_for{};
    StormCounts storm;

    // The tester's own shortcomings.
    std::uint64_t dropped = 0;
    Time late_by{};
    bool orders_lapsed = false;
};

struct TraceEvent {
    enum class Kind : std::uint8_t { sent, damaged, ack, nak };

    Time time;
    std::uint32_t psn;
    Kind kind;
};

struct Observation {
    PortCounts port;
    Counters engine;
    std::vector<FlowCounts> flows;
    std::vector<Endpoint> endpoints;
    std::vector<Time> latencies;      // from posting a message to its completion
    std::vector<std::uint8_t> marks;  // for each stream frame in turn, while they are recorded
    std::vector<TraceEvent> trace;

    FlowCounts& counts_of(unsigned flow) {
        if (flow >= flows.size()) flows.resize(flow + 1);
        return flows[flow];
    }
    FlowCounts flow(unsigned number) const {
        return number < flows.size() ? flows[number] : FlowCounts{};
    }
};

// Between ranks of one build.
void pack(const Observation& observation, std::string& bytes);
// Takes it off the front. Throws if the bytes end too soon.
Observation unpack(std::string_view& bytes);

}  // namespace uroce::tester
