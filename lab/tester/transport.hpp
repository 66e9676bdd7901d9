// RC connections on a real engine, for the procedures that are about the transport or DCQCN. What
// it reports of them, it reads off the frames that pass, apart from the engine's own counters.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "lab/tester/observation.hpp"
#include "roce_engine/engine.hpp"
#include "sim/owned_rings.hpp"

namespace uroce::tester {

class Transport final : EngineHost, Observer {
public:
    Transport(const TesterPortSettings& settings, NeighbourSource& next_hops,
              const TransportOrder& order, unsigned epoch, Observation& seen);
    Transport(const Transport&) = delete;
    Transport& operator=(const Transport&) = delete;
    ~Transport() override;

    void connect(const Endpoint& remote, const Gid& address, Time now);
    void start(const WorkOrder& order, Time now);
    // A port that was given work falls silent at once, even in the middle of a message.
    void stop() { silent_ = has_work_; }
    bool is_running() const { return has_work_ && !silent_; }

    // The flow of a data packet for one of these QPs. It counts the other packets itself.
    std::optional<unsigned> inspect(const wire::Packet& packet, Time now);

    void handle_frames(std::span<const Frame> frames, Time now);
    void handle_timeouts(Time now);
    std::size_t poll_frames(std::span<Frame> buffers, Time now);
    bool wants_to_transmit() const { return !silent_ && engine_.wants_to_transmit(); }
    Time next_deadline() const { return silent_ ? never : engine_.next_deadline(); }
    const Counters& counters() const { return engine_.counters(); }

private:
    struct Connection {
        Connection(unsigned number, CompletionQueue& completions, Observer& observer);

        unsigned flow;
        WorkProducer sends;
        WorkProducer receives;
        RoceQp qp;
        Endpoint remote;
        WorkOrder work{.messages = 0};
        std::uint32_t outstanding = 0;
        Psn first_unsent;
    };

    void on_management(const ManagementDatagram& /*datagram*/) override {}
    void on_event(abi::AsyncEventType /*type*/) override {}

    Connection& connection_of(unsigned flow);
    void post(Connection& connection, Time now);
    void take_completions(Time now);
    void note_sent(Frame& frame, Time now);
    void trace(const Connection& connection, TraceEvent::Kind kind, Psn psn, Time now);

    const TransportOrder order_;
    Observation& seen_;
    Engine engine_;
    std::vector<std::byte> memory_;
    std::atomic<bool> memory_lost_ = false;
    Region region_;
    CompletionConsumer completions_;
    CompletionQueue completion_queue_;
    std::deque<Connection> connections_;
    std::unordered_map<std::uint32_t, Connection*> by_own_qpn_;
    // Peers choose their numbers alone, so two of them may choose the same.
    std::map<std::pair<Gid, std::uint32_t>, Connection*> by_peer_;
    bool has_work_ = false;
    bool silent_ = false;
};

}  // namespace uroce::tester
