// Who sends to whom, so that each port of a test takes each role.
#pragma once

#include "lab/procedures/setup.hpp"

namespace uroce::tester {

// The senders of a turn whose own ports it tests.
Ports tested_senders(const Test& test, const Turn& turn);

// The first of `candidates` that the procedure needs to send to `receiver`, if they are enough.
std::optional<Turn> make_turn(const Setup& setup, const Test& test, unsigned receiver,
                              const Ports& candidates, TrafficClass lossless);

// `ports` without `port`, beginning with the one after it.
Ports ring_after(const Ports& ports, unsigned port);

// Each of `ports` receives once, from the next ones, if those can give it enough.
std::vector<Turn> ring_of_turns(const Setup& setup, const Test& test, const Ports& ports,
                                TrafficClass lossless);

// Puts turns that share no port together, up to `most` of them. It gives their indexes.
std::vector<std::vector<std::size_t>> batches_of(const std::vector<Turn>& turns, std::size_t most);

}  // namespace uroce::tester
