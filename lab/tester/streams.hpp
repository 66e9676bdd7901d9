// The traffic generator. Its frames are whole RoCE packets, ICRC included, whose destination QP
// number says which flow they belong to.
#pragma once

#include "lab/tester/observation.hpp"
#include "roce_engine/wire/header_template.hpp"

namespace uroce::tester {

// Without the FCS.
std::uint32_t stream_frame_bytes(std::uint32_t payload_bytes, bool ipv6, bool tagged);

class Streams {
public:
    Streams(const TesterPortSettings& settings, Observation& seen)
        : settings_(settings), seen_(seen) {}

    // Frames of another epoch, which the switch may still hold, are not counted.
    void clear(unsigned epoch);
    // It replaces any earlier stream of the flow.
    void start(const StreamOrder& order, const MacAddress& next_hop, Time now);
    void stop() { streams_.clear(); }
    bool is_running() const { return !streams_.empty(); }

    // A pause is not lost time, to be made up for.
    void resume(PrioritySet priorities, Time now);

    Time next_frame(PrioritySet held) const;

    struct Written {
        std::uint32_t length;
        std::uint8_t priority;
    };
    // Once next_frame() has come.
    Written write_frame(std::byte* frame, PrioritySet held, Time now);

    // The flow of a packet that some port's stream has sent in this epoch.
    std::optional<unsigned> flow_of(const wire::Packet& packet) const;

private:
    struct Stream {
        StreamOrder order;
        wire::HeaderTemplate headers;
        double due_ns;
        std::uint64_t sent;
    };

    std::size_t earliest(PrioritySet held) const;

    const TesterPortSettings& settings_;
    Observation& seen_;
    std::uint32_t first_qpn_ = 0;
    std::vector<Stream> streams_;
};

}  // namespace uroce::tester
