// The RoCEv2 protocol, with no I/O, thread or clock. Frames, doorbells and the time go in; frames
// and completions come out.
//
// A link has an engine for each of its cores, and each QP belongs to one of them. Engines may run
// their packet paths at the same time. The first speaks for the link.
#pragma once

#include <memory>

#include "roce_engine/ethernet/echo_responder.hpp"
#include "roce_engine/ethernet/group_reporter.hpp"
#include "roce_engine/management/outbox.hpp"
#include "roce_engine/requester/requester.hpp"
#include "roce_engine/responder/responder.hpp"

namespace uroce {

// Called from inside the engine, so it must not call back.
class EngineHost {
public:
    virtual ~EngineHost() = default;
    virtual void on_management(const ManagementDatagram& datagram) = 0;
    // An address that resolve() called pending may have an answer now.
    virtual void on_neighbours_changed() {}
    // A multicast group has gained its first QP, or lost its last.
    virtual void on_membership(const Gid& /*group*/, bool /*joined*/) {}
    // A QP's packets keep reaching another core, which the QP is best given to.
    virtual void on_stray(Qpn /*qp*/, unsigned /*core*/) {}
};

// A frame that reached one core, and is for others.
struct Handover {
    Frame frame;
    CoreSet cores;
};

class Engine final : private Transport {
public:
    Engine(EngineConfig config, EngineHost& host);

    // Before the link has any object.
    struct AnotherCoreOf {
        Engine& first;
    };
    explicit Engine(AnotherCoreOf link);

    unsigned core() const { return index_; }

    // ---- The packet path. `now` never runs backwards.

    void handle_frames(std::span<const Frame> frames, Time now);
    // Returns how many requests it flushed, which a QP in error does on the spot.
    std::uint32_t handle_doorbell(QueuePair& qp, Time now);
    void handle_timeouts(Time now);
    // Only those that no unread frame could put off: pacing, and the renewal of a pause. For a host
    // that keeps the others back while it works through a backlog.
    void handle_transmit_timeouts(Time now);

    // Fills buffers of wire::max_frame_bytes from the front, and returns how many it took. Of
    // those, the ones with length 0 hold nothing for the port. Offer only what the port will take
    // sooner or later: a frame counts as sent.
    std::size_t poll_frames(std::span<Frame> buffers, Time now);

    // The same in two steps, for a host that wants a look at the frames that the link sends to
    // itself. They are listed in `own`, and are not received until they are handed back.
    std::size_t poll_frames(std::span<Frame> buffers, Time now, std::vector<Frame>& own);
    void handle_own_frames(std::span<const Frame> frames, Time now);

    // What the last of these calls left for the other cores, in the same buffers.
    std::span<const Handover> handovers() const { return handovers_; }
    void handle_handed_over(std::span<const Frame> frames, unsigned from_core, Time now);

    // The share of the port's receive ring that is waiting, from 0 to 1. It holds until the next
    // call, so a host need only tell of a ring that is or was backed up.
    void handle_receive_fill(double fill) { congestion_.backpressure.handle_fill(fill); }

    bool wants_to_transmit() const;
    Time next_deadline() const;

    // ---- The link, while this engine is not running

    // Its QPs must be RoceQps.
    Registry& registry() { return registry_; }

    // Dropped, like any datagram, if too many are waiting or the peer is unreachable.
    void send_management(const ManagementDatagram& datagram) { management_.push(datagram); }
    Reachability resolve(const AddressPair& pair, Time now) {
        return router_.neighbours.resolve(pair, now).reachability;
    }
    const EngineConfig& config() const { return config_; }
    const Counters& counters() const { return counters_; }

    // Nor may the taker run, and no frame may be on its way between the two. It does nothing
    // unless the QP is this engine's, and its latest packet reached the taker.
    void give(QueuePair& qp, Engine& taker, Time now);

    // ---- While no engine is running

    // For new addresses, a new MTU, or new answers from the neighbour source.
    void reconfigure(const EngineConfig& config);
    void handle_port_up();

private:
    // What a link's engines share.
    struct Shared {
        explicit Shared(EngineConfig link_config) : config(std::move(link_config)) {}

        EngineConfig config;
        Registry registry{config.seed, config.key_source};
        std::vector<Engine*> engines;
        LinkBackpressure backpressure;
    };

    Engine(std::shared_ptr<Shared> shared, EngineHost& host);

    void resume(PrioritySet priorities);
    // For what every core sees, and only one should count.
    Counters* link_counters() { return index_ == 0 ? &counters_ : nullptr; }
    void finish_call() override;

    // engine_receive.cpp
    void handle_burst(std::span<const Frame> frames, unsigned reached_core);
    void note_arrival(RoceQp& qp, unsigned core, std::uint32_t packets);
    RoceQp* own_qp(Qpn number) const;
    // Returns the connected QP that heard `packet`, if any did.
    RoceQp* handle_frame(const Frame& bytes, wire::Packet& packet, bool handed_over);
    std::size_t handle_runs(RoceQp& qp, const wire::Packet& model, std::span<const Frame> frames);
    void count_roce_packets(const wire::Packet& packet, const Frame& frame, std::uint32_t count);
    bool share(const Frame& frame, CoreSet cores);
    CoreSet cores_for(const wire::Packet& packet) const;
    void handle_other_frame(const wire::EthernetFrame& frame);
    RoceQp* handle_packet(const wire::Packet& packet, std::uint32_t frame_bytes);
    void handle_datagram(const wire::Packet& packet, std::uint32_t frame_bytes);
    void handle_report(RoceQp& qp, const wire::Packet& packet);
    void handle_stray(RoceQp* qp, const wire::Packet& packet, std::uint32_t frame_bytes);
    void deliver_management(const wire::Packet& packet, std::uint8_t address_index);
    void handle_management(const wire::Packet& packet, std::uint8_t address_index);

    // engine_transmit.cpp
    void add_neighbour_frames();
    void take_turns();
    void take_turn(Turn& turn, std::uint32_t packets);
    void take_selective_turn(Turn& turn, std::uint32_t packets);
    void take_paced_turn(Turn& turn);
    void report_to_senders();
    void sort_by_delivery(std::vector<Frame>& own);

    // engine_qps.cpp: what the verbs core asks of its transport.
    std::unique_ptr<QueuePair> make_qp(const QpSetup& setup) const override;
    bool has_address(const Gid& gid) const override { return config_.index_of(gid).has_value(); }
    std::optional<Refusal> check_path(const abi::QpAttributes& wanted,
                                      std::uint32_t mask) const override;
    void describe(const QueuePair& qp, abi::QpRecord& record) const override;
    void on_modification(QueuePair& qp, const abi::QpAttributes& wanted,
                         std::uint32_t mask) override;
    void on_draining(QueuePair& qp) override { requester_.retire(as_roce(qp)); }
    void on_reset(QueuePair& qp) override;
    void on_removal(QueuePair& qp) override;
    void on_membership(const Gid& group, bool joined) override;
    void on_error(QueuePair& qp) override;
    void on_sends_flushed(QueuePair& qp) override;
    void on_receive_lost(QueuePair& qp) override;
    void on_fault(QueuePair& qp, const Fault& fault) override {
        responder_.handle_fault(as_roce(qp), fault);
    }
    void finish_refusal(QueuePair& qp) override { responder_.finish_refusal(as_roce(qp)); }

    const std::shared_ptr<Shared> shared_;
    EngineHost& host_;
    EngineConfig& config_ = shared_->config;
    Registry& registry_ = shared_->registry;
    const unsigned index_ = registry_.core_count();

    // Each part is given only the parts that it works with.
    Counters counters_;
    Verbs verbs_{registry_, *this, counters_};
    Burst burst_{verbs_.reader, counters_};
    Router router_{config_, registry_};
    PauseState pauses_;
    Scheduler scheduler_{router_, pauses_};
    CongestionControl congestion_{config_, shared_->backpressure, index_, pauses_, counters_};
    SelectiveRepeat selective_{config_, verbs_.now, burst_, scheduler_, counters_};
    Requester requester_{config_,     verbs_,     burst_,  scheduler_,
                         congestion_, selective_, router_, counters_};
    Responder responder_{verbs_, burst_, scheduler_, selective_, counters_};
    EchoResponder echoes_{config_};
    GroupReporter groups_{config_};
    ManagementOutbox management_;

    std::uint32_t known_neighbour_generation_ = router_.neighbours.generation();
    std::vector<Handover> handovers_;
    std::vector<Frame> own_frames_;
};

}  // namespace uroce
