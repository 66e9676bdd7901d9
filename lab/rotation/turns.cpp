#include "lab/rotation/turns.hpp"

#include <set>

#include "lab/procedures/procedure.hpp"

namespace uroce::tester {

Ports tested_senders(const Test& test, const Turn& turn) {
    return test.procedure->tests_one_sender ? Ports{turn.senders.front()} : turn.senders;
}

std::optional<Turn> make_turn(const Setup& setup, const Test& test, unsigned receiver,
                              const Ports& candidates, TrafficClass lossless) {
    const Procedure& procedure = *test.procedure;
    const std::size_t usual = procedure.takes_more_senders ? 2 : procedure.least_senders;
    double offered = 1e-9;  // so that rounding does not leave just enough just short
    Turn turn{.receiver = receiver, .lossless = lossless};
    for (const unsigned port : candidates) {
        if (turn.senders.size() >= usual && offered >= procedure.overload) break;
        turn.senders.push_back(port);
        offered += test.load * setup.rate(port) / setup.rate(receiver);
    }
    if (turn.senders.size() < procedure.least_senders || offered < procedure.least_overload)
        return std::nullopt;
    return turn;
}

Ports ring_after(const Ports& ports, unsigned port) {
    Ports ring = ports;
    std::ranges::rotate(ring, std::ranges::find(ring, port));
    std::erase(ring, port);
    return ring;
}

// The last port receives first, from the first ones.
std::vector<Turn> ring_of_turns(const Setup& setup, const Test& test, const Ports& ports,
                                TrafficClass lossless) {
    std::vector<Turn> turns;
    for (std::size_t i = 0; i < ports.size(); ++i) {
        const unsigned receiver = ports[(i + ports.size() - 1) % ports.size()];
        if (auto turn = make_turn(setup, test, receiver, ring_after(ports, receiver), lossless))
            turns.push_back(std::move(*turn));
    }
    return turns;
}

std::vector<std::vector<std::size_t>> batches_of(const std::vector<Turn>& turns, std::size_t most) {
    std::vector<std::vector<std::size_t>> batches;
    std::vector<std::set<unsigned>> taken;
    for (std::size_t index = 0; index < turns.size(); ++index) {
        const Ports ports = turns[index].ports();
        std::size_t batch = 0;
        const auto is_taken = [&](unsigned port) { return taken[batch].contains(port); };
        while (batch < batches.size() &&
               (batches[batch].size() == most || std::ranges::any_of(ports, is_taken))) {
            ++batch;
        }
        batches.resize(std::max(batches.size(), batch + 1));
        taken.resize(batches.size());
        batches[batch].push_back(index);
        taken[batch].insert(ports.begin(), ports.end());
    }
    return batches;
}

}  // namespace uroce::tester
