// Rates and pauses over time. Each comes from two observations of one port, and so from one clock.
#pragma once

#include "lab/procedures/session.hpp"

namespace uroce::tester {

struct Window {
    Snapshot first;
    Snapshot last;

    double sent_bits_per_second(const Flow& flow) const;
    double received_bits_per_second(const Flow& flow) const;
    double sent_bits_per_second(const std::vector<Flow>& flows) const;
    double received_bits_per_second(const std::vector<Flow>& flows) const;
    double paused_share(unsigned port) const;
    // The most that any port was kept from running.
    double late_share() const;
};

class Timeline {
public:
    // It begins with what the ports have last seen.
    explicit Timeline(Session& session) : session_(session) { mark(); }

    // Adds what the ports have last seen, and returns its index.
    std::size_t mark();
    // Runs, with a mark after each of `samples` equal steps. Returns the index of the last.
    std::size_t record(Time duration, unsigned samples = 40);

    Window window(std::size_t first, std::size_t last) const {
        return {snapshots_[first], snapshots_[last]};
    }
    // By the clock of `port`.
    Time between(std::size_t first, std::size_t last, unsigned port) const {
        return snapshots_[last].at(port).port.now - snapshots_[first].at(port).port.now;
    }

    // The rate of each of the session's flows, and the pauses of each of their senders.
    void draw(Outcome& outcome, const std::string& subject = "") const;

private:
    Session& session_;
    std::vector<Snapshot> snapshots_;
};

}  // namespace uroce::tester
