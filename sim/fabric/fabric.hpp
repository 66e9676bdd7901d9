// Stations, cables and switches in virtual time. The same seed gives the same run.
//
//     Fabric fabric(SwitchSettings{}, Topology::star(2), seed);
//     fabric.attach(0, a);
//     fabric.attach(1, b);
//     fabric.run_for(1ms);
#pragma once

#include <functional>
#include <queue>
#include <utility>

#include "sim/fabric/serializer.hpp"
#include "sim/fabric/station.hpp"
#include "sim/switch/switch.hpp"

namespace uroce::sim {

struct Topology {
    // Two hosts on one cable, with the rate and the delay of port 0.
    static Topology back_to_back() { return {2, 0, 0}; }
    static Topology star(unsigned hosts) { return {hosts, 1, 0}; }
    // Host n is on leaf n / hosts_per_leaf. Each leaf has a cable to each spine.
    static Topology leaf_spine(unsigned leaves, unsigned spines, unsigned hosts_per_leaf) {
        return {leaves * hosts_per_leaf, leaves, spines};
    }

    unsigned hosts;
    unsigned leaves;
    unsigned spines;
};

class Fabric {
public:
    // Host n's port has settings.port(n). The ports between switches have the settings' defaults.
    Fabric(const SwitchSettings& settings, const Topology& topology, std::uint64_t seed = 0);

    // The station must stay until the fabric has last run. Frames for a host with none are lost.
    void attach(unsigned host, Station& station);

    Time now() const { return now_; }
    // Does all that is due within `duration`, and moves the clock to its end. Between runs, a
    // station may be given work by other ways.
    void run_for(Time duration);
    // Nothing happens before this, unless a station is given work.
    Time next_event() const { return events_.empty() ? never : events_.top().at; }

    // Pulls a host's cable, with the frames on it, or puts it back.
    void set_up(unsigned host, bool up);
    // While it is held, the port to a host begins no frame.
    void hold(unsigned host, bool held);

    // The leaves, and then the spines.
    const std::deque<Switch>& switches() const { return switches_; }

    // Sees each frame as it leaves its host, and may change it. Returning false drops it.
    std::function<bool(unsigned host, Bytes& frame)> filter;

private:
    // One end of a cable. The first are the hosts', in order.
    struct End {
        unsigned node;
        unsigned port;
        Serializer serializer;
        Time delay;
        unsigned peer = 0;
        bool up = true;
        bool held = false;
        bool transmit_due = false;
        std::deque<std::pair<Time, Bytes>> arriving{};
    };

    // The first are the hosts, in order.
    struct Node {
        Station* station = nullptr;
        Switch* model = nullptr;
        unsigned first_end = 0;
        std::vector<Time> timers{never};  // those among the events, from the latest
        MacAddress last_source{};
    };

    struct Event {
        // At one moment, a pause that arrives or ends comes before the choice of a frame.
        enum class Kind : std::uint8_t { arrival, timer, transmit };

        Time at;
        Kind kind;
        std::uint64_t serial;
        unsigned subject;  // a node for a timer, otherwise an end

        bool operator>(const Event& other) const {
            return std::tie(at, kind, serial) > std::tie(other.at, other.kind, other.serial);
        }
    };

    void add_switch(SwitchSettings settings, std::uint64_t seed, unsigned uplinks);
    unsigned end_of(unsigned switch_index, unsigned port) const;
    void join(unsigned one, unsigned other);

    void schedule(Time at, Event::Kind kind, unsigned subject);
    void follow_up(unsigned node);
    void offer_wire(unsigned end, Time earliest);
    bool wants_to_transmit(const End& end) const;
    void handle_arrival(unsigned end);
    void handle_timer(unsigned node);
    void handle_free_wire(unsigned end);
    Bytes poll_host(unsigned host);
    void advertise(unsigned host, const MacAddress& address);

    const Topology topology_;
    std::deque<Switch> switches_;
    std::vector<Node> nodes_;
    std::deque<End> ends_;
    std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
    std::uint64_t last_serial_ = 0;
    Time now_{};
    Bytes buffer_ = Bytes(station_buffer_bytes);
};

}  // namespace uroce::sim
