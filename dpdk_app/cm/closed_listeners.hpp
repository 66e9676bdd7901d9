// Servers such as perftest's accept one connection, close their listener, tell the client to go
// ahead and only then listen again. Where programs take turns on the cores the client often wins,
// so the ports of such listeners are remembered for a while.
#pragma once

#include <deque>
#include <optional>
#include <unordered_map>

#include "verbs_core/cm/ids.hpp"

namespace uroce::cm {

class ClosedListeners final : public ListenerMemory {
public:
    void add(std::uint16_t port, abi::Handle session, Time now) override;
    std::optional<abi::Handle> miss(std::uint16_t port, Time now) override;
    std::size_t size() const { return by_port_.size(); }

private:
    struct Closed {
        abi::Handle session;
        Time closed_at;
        Time first_missed_at = never;
    };

    void forget_old(Time now);

    std::unordered_map<std::uint16_t, Closed> by_port_;
    std::deque<std::pair<Time, std::uint16_t>> closings_;  // the oldest first
};

}  // namespace uroce::cm
