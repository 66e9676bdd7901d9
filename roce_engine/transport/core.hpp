// What the transport's functions share, besides the QP that they work on.
#pragma once

#include <map>

#include "roce_engine/congestion/backpressure.hpp"
#include "roce_engine/congestion/pause_state.hpp"
#include "roce_engine/ethernet/neighbour_table.hpp"
#include "roce_engine/memory/key_table.hpp"
#include "roce_engine/transport/burst.hpp"
#include "roce_engine/transport/placement.hpp"

namespace uroce {

// The tables by which packets name a link's objects. They change only while every core is paused,
// apart from the binding of windows.
struct Directory {
    explicit Directory(const Randomness& random) : keys(random) {}

    KeyTable keys;
    NumberTable<QueuePair> qps;
    NumberTable<ReceiveQueue> srqs;
    std::map<Gid, std::vector<QueuePair*>> multicast_groups;
    CoreLock memory_lock;  // see Core::lock_memory
    LinkBackpressure backpressure;
};

// The state of one dataplane core.
struct Core {
    Core(const EngineConfig& link_config, Directory& link_directory, unsigned index)
        : config(link_config),
          directory(link_directory),
          neighbours(link_config),
          backpressure(link_config.congestion, link_directory.backpressure, index) {}

    // Gives one side of a QP a turn to transmit, unless it is already waiting for one.
    void schedule(QpLink& turn) {
        if (!turn.linked()) ready.push_back(turn);
    }

    // A completion frees memory that a packet of this burst may have yet to read, and the program
    // can see it before the burst ends.
    void complete(const PendingCompletion& completion) {
        burst.read_payloads();
        placement.complete(completion);
    }

    // Keeps the other cores away from windows and atomics until this call into the engine ends, by
    // when its bytes have landed. So an invalidation that has completed has no access after it.
    void lock_memory() {
        if (!std::exchange(holds_memory_lock_, true)) directory.memory_lock.lock();
    }
    void unlock_memory() {
        if (std::exchange(holds_memory_lock_, false)) directory.memory_lock.unlock();
    }

    Extent remote_extent(Domain pd, const QueuePair& qp, Key key, std::uint64_t address,
                         std::uint32_t length, std::uint32_t access) {
        if (directory.keys.is_window(key)) lock_memory();
        return directory.keys.remote(pd, qp.serial, key, address, length, access);
    }

    // False while the destination's Ethernet address is being asked for.
    bool find_route(Route& route, const abi::AddressVector& path, Qpn source, Qpn destination);

    bool find_cnp_route(Route& route, abi::AddressVector path, Qpn destination);
    std::uint8_t cnp_priority() const {
        return config.congestion.priority_of_dscp[config.congestion.cnp_dscp];
    }

    // When false, `turn` waits for its neighbour's answer, or for the end of a pause.
    bool has_open_route(QpLink& turn) {
        const Route& route = turn.qp.route;
        if (route.neighbour_generation != neighbours.generation() && !renew_route(turn))
            return false;
        if (!pauses.holds(route.priority)) return true;
        paused[route.priority].push_back(turn);
        return false;
    }

    // Before `qp` lets go of its peer. If that is on this link, it may be let through no longer.
    void forget_peer(const QueuePair& qp);

    const EngineConfig& config;
    Directory& directory;
    Time now{};
    Counters counters;
    NeighbourTable neighbours;
    TimerWheel timers;
    TimerWheel pacing_timers{Time{512}};
    PauseState pauses;
    Backpressure backpressure;

    IntrusiveList<QpLink> acknowledging;  // served first: responders with only an ACK to send
    IntrusiveList<QpLink> ready;          // served in turn
    IntrusiveList<QpLink> resolving;      // waiting for a neighbour
    std::array<IntrusiveList<QpLink>, priority_count> paused;

    Placement placement{counters};
    Burst burst{counters};

private:
    bool renew_route(QpLink& turn);
    void screen_local_route(QueuePair& qp);
    bool complete_route(Route& route, const abi::AddressVector& path, wire::Flow flow);

    bool holds_memory_lock_ = false;
};

// The packets that one side of a QP may send before the next has its turn.
inline constexpr std::uint32_t packets_per_turn = 16;

}  // namespace uroce
