// A store-and-forward Ethernet switch with a shared buffer, PFC and ECN. It has no I/O or clock,
// and its caller gives each frame its time on the wire.
#pragma once

#include <deque>
#include <functional>
#include <unordered_map>
#include <utility>

#include "common/base/random.hpp"
#include "sim/switch/counters.hpp"
#include "sim/switch/headers.hpp"

namespace uroce::sim {

class Switch {
public:
    // It has the ports that `settings` lists. The last `uplinks` of them act as one: a flow's hash
    // chooses among them, and no frame goes from one to another.
    Switch(SwitchSettings settings, std::uint64_t seed, unsigned uplinks = 0);
    Switch(const Switch&) = delete;
    Switch& operator=(const Switch&) = delete;

    // ---- The packet path. `now` never runs backwards.

    // When the frame's last bit has arrived.
    void handle_frame(unsigned port, Bytes frame, Time now);
    bool wants_to_transmit(unsigned port) const;
    // When the port's wire is free, and it wants to transmit.
    Bytes poll_frame(unsigned port, Time now);
    // A port that may have come to want to transmit since it was last named here.
    std::optional<unsigned> poll_woken_port();

    void handle_timeouts(Time now);
    Time next_deadline() const { return deadline_; }

    // ---- Management

    // A port that goes down loses its queues, its pauses and its addresses.
    void set_up(unsigned port, bool up, Time now);
    void learn(const MacAddress& address, unsigned port);

    const SwitchSettings& settings() const { return settings_; }
    unsigned port_count() const { return static_cast<unsigned>(ports_.size()); }
    bool is_up(unsigned port) const { return ports_[port].up; }
    const PortCounters& counters(unsigned port) const { return ports_[port].counters; }
    // Adds up a member of PriorityCounters over all ports and priorities.
    std::uint64_t total(auto member) const {
        std::uint64_t sum = 0;
        for (const Port& port : ports_) {
            for (const PriorityCounters& counters : port.counters.priorities)
                sum += std::invoke(member, counters);
        }
        return sum;
    }
    std::uint64_t total_drops() const { return total(&PriorityCounters::drops); }
    std::uint64_t queue_bytes(unsigned port, unsigned priority) const {
        return ports_[port].queues[priority].bytes;
    }
    std::uint64_t free_bytes() const { return settings_.buffer_bytes - used_bytes_; }

private:
    struct Port;

    // The lossless bytes that came in by one port, with one priority.
    struct Account {
        std::uint64_t shared_bytes = 0;
        std::uint64_t headroom_bytes = 0;
        bool pausing = false;
        Time refresh_at = never;
    };

    struct Queued {
        Bytes frame;
        Port* source;
        std::optional<std::uint8_t> account;  // none for a lossy frame
    };

    struct Queue {
        std::deque<Queued> frames;
        std::uint64_t bytes = 0;
        std::int64_t deficit = 0;
        Time paused_since{};
        Time pause_counted_to{};
        Time paused_until{};
        Time last_pause_at{};
    };

    struct Port {
        const PortSettings& settings;
        const unsigned index;
        bool up = true;
        bool woken = false;
        PrioritySet backlogged = 0;
        PrioritySet paused = 0;
        PrioritySet stormed = 0;
        PrioritySet pauses_due = 0;  // the accounts whose state the sender must be told
        unsigned turn = 0;           // the priority that the round robin has come to
        Time watchdog_at = never;
        std::array<Account, priority_count> accounts{};
        std::array<Queue, priority_count> queues{};
        PortCounters counters{};

        PrioritySet sendable() const { return backlogged & ~paused; }
    };

    static PrioritySet all_but(unsigned priority) {
        return all_priorities ^ only_priority(priority);
    }

    // switch.cpp
    bool is_uplink(unsigned port) const { return port >= first_uplink_; }
    void forward(Port& from, unsigned priority, Bytes frame, const wire::EthernetFrame& ethernet);
    Port* choose_uplink(const wire::EthernetFrame& frame);
    void enqueue(Port& from, Port& to, unsigned priority, Bytes frame);
    Bytes dequeue(Port& port, unsigned priority);
    void flush(Port& port, unsigned priority, std::uint64_t PriorityCounters::*counter);
    static unsigned schedule(Port& port);
    void mark(Port& port, unsigned priority, Bytes& frame);
    void wake(Port& port);

    // buffer.cpp
    std::uint64_t xoff_bytes(const Port& port) const;
    bool admit(Queued& entry, Port& to, unsigned priority);
    void release(const Queued& entry);
    void set_pausing(Port& port, unsigned account, bool pausing);
    Bytes make_pause(Port& port, Time now);

    // pauses.cpp
    void handle_pause(Port& port, const wire::Pause& pause, Time now);
    void end_pause(Port& port, unsigned priority, Time at);
    void handle_port_timeouts(Port& port, Time now);
    void run_watchdog(Port& port, Time now);
    void arm_watchdog(Port& port, Time now);
    void expect(Time deadline) { deadline_ = std::min(deadline_, deadline); }

    const SwitchSettings settings_;
    const unsigned first_uplink_;
    Random random_;
    const std::uint64_t hash_seed_;
    std::vector<Port> ports_;
    std::unordered_map<std::uint64_t, unsigned> port_of_address_;
    std::deque<unsigned> woken_;
    std::uint64_t used_bytes_ = 0;
    Time deadline_ = never;
};

}  // namespace uroce::sim
