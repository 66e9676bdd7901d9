// The RoCEv2 protocol, with no I/O, thread or clock. Frames, doorbells and the time go in; frames
// and completions come out.
//
// A link has an engine for each of its cores, and each QP belongs to one of them. Engines may run
// their packet paths at the same time. All else is asked of the first, while none of them runs.
#pragma once

#include <memory>

#include "roce_engine/ethernet/echo_responder.hpp"
#include "roce_engine/management.hpp"
#include "roce_engine/transport/qp_states.hpp"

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
};

// A frame that reached one core, and is for others.
struct Handover {
    Frame frame;
    CoreSet cores;
};

class Engine {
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
    void handle_handed_over(std::span<const Frame> frames, Time now);

    // The share of the port's receive ring that is waiting, from 0 to 1. It holds until the next
    // call, so a host need only tell of a ring that is or was backed up.
    void handle_receive_fill(double fill) { core_.backpressure.handle_fill(fill); }

    bool wants_to_transmit() const;
    Time next_deadline() const;

    // ---- Objects. The host owns them, and keeps them in place until it has removed them.

    KeyTable& keys() { return directory_.keys; }

    const QueuePair* find_qp(std::uint32_t number) const { return directory_.qps.find(number); }

    // These choose the number. The host keeps within the limits of host_abi/limits.hpp.
    void add(QueuePair& qp);
    void add(ReceiveQueue& srq);
    // A QP must have left its multicast groups.
    void remove(QueuePair& qp);
    void remove(ReceiveQueue& srq);

    std::optional<Refusal> modify(QueuePair& qp, const abi::QpAttributes& attributes,
                                  std::uint32_t mask, Time now);

    // These return an errno, or 0.
    int attach(QueuePair& qp, const Gid& group);
    int detach(QueuePair& qp, const Gid& group);
    void detach_from_all(QueuePair& qp);

    // ---- The link

    // Dropped, like any datagram, if too many are waiting or the peer is unreachable.
    void send_management(const ManagementDatagram& datagram);
    Reachability resolve(const Gid& address, Time now);
    // For new addresses, a new MTU, or new answers from the neighbour source.
    void reconfigure(const EngineConfig& config);
    void handle_port_up();

    const EngineConfig& config() const { return config_; }
    const Counters& counters() const { return core_.counters; }
    Counters counters_of_all_cores() const;

private:
    // What a link's engines share.
    struct Link {
        explicit Link(EngineConfig link_config);

        EngineConfig config;
        Directory directory;
        std::vector<Engine*> engines;
        std::uint32_t last_number;
        std::uint64_t last_serial = 0;
        IntrusiveList<QpLink> xrc_receivers;
    };

    struct PendingCnp {
        abi::AddressVector path;
        Qpn destination;
    };

    Engine(std::shared_ptr<Link> link, EngineHost& host);

    unsigned core_count() const { return static_cast<unsigned>(link_->engines.size()); }
    Engine& owner_of(const QueuePair& qp) const { return *link_->engines[qp.core]; }

    // engine_receive.cpp
    void handle_frame(const Frame& bytes, bool handed_over = false);
    bool share(const Frame& frame, CoreSet cores);
    CoreSet cores_for(const wire::Packet& packet) const;
    void handle_other_frame(const wire::EthernetFrame& frame);
    void handle_packet(const wire::Packet& packet, std::uint32_t frame_bytes);
    void handle_datagram(const wire::Packet& packet, std::uint32_t frame_bytes);
    void handle_management(const wire::Packet& packet, std::uint8_t address_index);

    // engine_transmit.cpp
    void add_management_frames();
    void add_neighbour_frames();
    void take_turns();
    void report_to_senders();
    void sort_by_delivery(std::vector<Frame>& own);

    // engine_congestion.cpp
    void handle_pause(const wire::Pause& pause);
    void resume(PrioritySet priorities);
    void handle_congestion_timeouts();
    void notice_congestion(QueuePair& qp, const wire::Packet& packet);
    void handle_cnp(const wire::Packet& packet);
    bool has_cnp_to_send() const;
    void add_congestion_frames();
    void add_pause(const wire::Pause& pause);
    void take_paced_turn(QpLink& turn);
    bool may_be_congested(const wire::Packet& packet) const {
        return packet.congestion_experienced() || core_.backpressure.is_marking();
    }
    // For what every core sees, and only one should count.
    Counters* link_counters() { return index_ == 0 ? &core_.counters : nullptr; }

    void finish_call();
    std::uint32_t next_number();

    const std::shared_ptr<Link> link_;
    const unsigned index_;
    EngineConfig& config_;
    EngineHost& host_;
    Directory& directory_;
    Core core_;
    EchoResponder echoes_{config_};
    FixedQueue<ManagementDatagram> management_;
    bool management_due_ = false;  // false while all of them wait for neighbours or pauses
    FixedQueue<PendingCnp> cnps_;
    Psn management_psn_;
    std::uint32_t known_neighbour_generation_;
    std::vector<Handover> handovers_;
    std::vector<Frame> own_frames_;
};

}  // namespace uroce
