// Whole engines on one Ethernet segment, in virtual time. The clock jumps to whatever is due next,
// and the same seed gives the same run.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "common/base/random.hpp"
#include "roce_engine/engine.hpp"

namespace uroce::sim {

using Bytes = std::vector<std::byte>;

// Each fraction is of frames, but `refuse` is of the bursts that a port is offered.
struct Impairments {
    double drop = 0;
    double duplicate = 0;
    double reorder = 0;
    double corrupt = 0;  // one bit is flipped
    double refuse = 0;   // the port takes a few frames or none, and then stalls

    // The longest that a reordered frame, a duplicate or a stalled port is late.
    Time max_lateness = std::chrono::microseconds(20);

    // A straggler may come long after its retry has been answered.
    double straggle = 0;
    Time max_straggle = std::chrono::milliseconds(10);
};

// A slower stretch before each port. A frame that finds no room in its queue is lost.
struct Bottleneck {
    double bits_per_second;
    std::uint32_t queue_bytes;
};

class Network {
public:
    explicit Network(std::uint64_t seed = 0);

    // The engine must stay until it is detached or the network has last run. A loopback engine
    // hears itself and nobody else.
    void attach(Engine& engine);
    void detach(const Engine& engine);

    Time now() const { return now_; }

    // Does all that is due at the next moment that has anything. If there is none up to
    // `deadline`, it moves the clock there and returns false.
    bool step(Time deadline);
    void run_for(Time duration);
    // False if `done` does not hold within `patience`.
    bool run_until(const std::function<bool()>& done, Time patience = std::chrono::seconds(60));

    // These may change at any time.
    Impairments impairments;
    Time delay = std::chrono::microseconds(1);
    std::uint32_t gigabits_per_second = 100;
    std::optional<Bottleneck> bottleneck;
    // Sees each frame as it leaves its port, and may change it. Returning false drops it.
    std::function<bool(const Engine& sender, Bytes& frame)> filter;

private:
    struct Port {
        Engine* engine;
        Time free_at;
        Time last_arrival;
        std::multimap<Time, Bytes> arriving;
        Time bottleneck_free_at{};
    };

    Time next_event(const Port& port) const;
    void receive(Port& port);
    void transmit(Port& port);
    void forward(const Port& from, const Bytes& frame);
    bool squeeze_through(Port& to, std::size_t frame_bytes);
    void carry(Port& to, Bytes frame);

    Random random_;
    Time now_{};
    std::vector<Port> ports_;
    Bytes buffers_;
};

}  // namespace uroce::sim
