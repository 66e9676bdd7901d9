// A station that is a whole engine, with a program that keeps RDMA WRITEs going.
//
//     VirtualHost a(host_config(0, port)), b(host_config(1, port));
//     WriteFlow& flow = connect(a, b, {}, fabric.now());
//     flow.start(fabric.now());
//     fabric.run_for(1ms);
//     flow.acknowledged_bytes();
#pragma once

#include <cstdlib>
#include <deque>
#include <functional>

#include "roce_engine/engine.hpp"
#include "sim/fabric/serializer.hpp"
#include "sim/fabric/station.hpp"
#include "sim/owned_rings.hpp"
#include "sim/switch/headers.hpp"

namespace uroce::sim {

// For host `number`, from 0, at 198.18.0.1 and up. It suits a port: its rate, lossless priorities
// and DSCP map. As hardware does, it keeps to the ACK timeout that it is given.
EngineConfig host_config(unsigned number, const PortSettings& port = {}, std::uint64_t seed = 0);

// A processor that is slower than its wire. Frames wait in a ring, and are lost when that is full.
struct ReceiveRing {
    double bits_per_second;
    std::uint32_t frames = 2048;
};

struct FlowSettings {
    std::uint32_t message_bytes = 1 << 20;
    std::uint32_t depth = 4;    // messages in flight
    std::uint8_t timeout = 14;  // 4.096 us times 2 to this power
    std::uint8_t retry_count = 7;
};

class VirtualHost;

// One end of an RC connection. Either end may write.
class WriteFlow : private Observer {
public:
    static constexpr std::uint64_t endless = UINT64_MAX;

    WriteFlow(VirtualHost& host, std::size_t index, const FlowSettings& settings);

    // Both ends begin at PSN 0.
    void connect(const WriteFlow& peer, Time now);

    // Posts this many more messages, each as soon as there is room.
    void start(Time now, std::uint64_t messages = endless);

    bool is_idle() const { return posted_at_.empty(); }
    // A flow stops at its first error.
    std::optional<Status> failure() const { return failure_; }
    // To the packet.
    std::uint64_t acknowledged_bytes() const;

    // Gets the time from posting to completion, of each message that succeeds.
    std::function<void(Time)> on_message;

private:
    friend class VirtualHost;

    void on_event(abi::AsyncEventType /*type*/) override {}
    void handle_completion(const abi::Completion& completion, Time now);
    void post(Time now);

    VirtualHost& host_;
    const std::size_t index_;
    const FlowSettings settings_;
    WorkProducer sends_;
    RoceQp qp_;
    std::uint32_t peer_key_ = 0;
    std::uint64_t unposted_ = 0;
    std::uint64_t completed_ = 0;
    std::deque<Time> posted_at_;
    std::optional<Status> failure_;
};

class VirtualHost : public Station, private EngineHost, private Observer {
public:
    static constexpr std::uint32_t max_message_bytes = 64 << 20;
    static constexpr std::uint32_t max_depth = 256;

    explicit VirtualHost(EngineConfig config, std::optional<ReceiveRing> ring = {});
    ~VirtualHost() override;

    // Throws if the settings are over the limits above.
    WriteFlow& add_flow(const FlowSettings& settings);

    const Counters& counters() const { return engine_.counters(); }
    std::uint64_t ring_drops() const { return ring_drops_; }

    void handle_frames(std::span<const Frame> frames, Time now) override;
    std::size_t poll_frames(std::span<Frame> buffers, Time now) override;
    void handle_timeouts(Time now) override;
    bool wants_to_transmit() const override { return engine_.wants_to_transmit(); }
    Time next_deadline() const override;

private:
    friend class WriteFlow;

    void on_management(const ManagementDatagram& /*datagram*/) override {}
    void on_event(abi::AsyncEventType /*type*/) override {}
    std::uint32_t key() const { return static_cast<std::uint32_t>(region_.grant.key); }
    void take_from_ring(Time now);
    void reap(Time now);

    Engine engine_;
    // All flows read and write the same bytes. Pages that nobody has written take no memory.
    std::unique_ptr<void, void (*)(void*)> memory_{std::calloc(max_message_bytes, 1), std::free};
    std::atomic<bool> memory_lost_ = false;
    Region region_;
    CompletionConsumer completions_;
    CompletionQueue cq_;
    std::deque<WriteFlow> flows_;

    std::uint32_t ring_frames_ = 0;  // 0: frames are handled as they come
    Serializer processor_;
    std::deque<std::pair<Time, Bytes>> ring_;  // with when each is done
    std::uint64_t ring_drops_ = 0;
};

// Returns the sender's end, which has not started.
WriteFlow& connect(VirtualHost& sender, VirtualHost& receiver, const FlowSettings& settings,
                   Time now);

}  // namespace uroce::sim
