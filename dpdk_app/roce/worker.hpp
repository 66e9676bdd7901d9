// One core of a RoCE link: the poll loop that joins a port, an engine and the clients' doorbells.
#pragma once

#include "dpdk_app/dataplane/core_loop.hpp"
#include "dpdk_app/roce/instruments.hpp"
#include "ports/port.hpp"
#include "roce_engine/engine.hpp"

namespace uroce {

class Worker final : public CoreLoop {
public:
    Worker(Engine& engine, const std::vector<Doorbells*>& clients, FaultPlan& faults, bool pinned);

    // ---- Before it runs

    // A queue of the link's port, or a relay to a core that has one.
    void set_port(Port& port);
    // Frames for the other core's QPs go out by `relay`, and frames for ours come in.
    void add_sibling(unsigned core, Port& relay) {
        siblings_.push_back({core, &relay});
        maybe_full_siblings_ |= only_core(core);
    }
    // A core with no queue of its own transmits through this one, and its frames come by `relay`.
    void add_queueless_core(Port& relay) { queueless_cores_.push_back({&relay, {}}); }

    // ---- On its own thread

    bool turn() override;
    Instruments& instruments() { return instruments_; }

    // ---- While both this core and the sibling are between turns

    void receive_all_from(unsigned sibling);

private:
    struct Sibling {
        unsigned core;
        Port* relay;
    };
    struct QueuelessCore {
        Port* relay;
        std::span<const Frame> waiting;  // received, and not yet taken by the port
    };

    // Nothing wakes it for frames that the port already held. A sibling is busy with our frames,
    // and will soon make room.
    bool may_block() const override { return !port_unread_; }
    Time prepare_to_block() override;
    void resume(std::span<const epoll_event> events) override;

    // The loop is compiled twice, so that faults and captures cost one branch a turn when off.
    template <bool instrumented>
    bool take_turn();
    template <bool instrumented>
    bool receive();
    bool receive_held_frames();
    bool receive_from_siblings();
    bool receive_from(const Sibling& sibling);
    template <bool instrumented>
    bool transmit();
    std::size_t poll_through_instruments(std::span<Frame> buffers);
    bool transmit_for_queueless_cores();
    bool siblings_have_room();
    void hand_over();

    Engine& engine_;
    Port* port_ = nullptr;
    std::vector<Sibling> siblings_;
    std::vector<QueuelessCore> queueless_cores_;
    Instruments instruments_;
    std::vector<Frame> own_frames_;
    // For how many turns in a row the port, and any sibling, has had a backlog.
    unsigned port_backlog_turns_ = 0;
    unsigned sibling_backlog_turns_ = 0;
    double receive_fill_ = 0;
    bool port_unread_ = false;  // a full sibling or held frames kept the last turn from reading it
    bool queueless_first_ = false;
    CoreSet maybe_full_siblings_ = 0;
};

}  // namespace uroce
