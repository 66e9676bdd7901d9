// What the tester's ports can do, measured with two of them cabled back to back.
#pragma once

#include "lab/procedures/session.hpp"

namespace uroce::tester {

// One direction of one cable. A shortcoming may be either port's.
struct Measurement {
    unsigned from = 0;
    unsigned to = 0;
    double loss_free_bits_per_second = 0;
    // Whether `from` saw the pause frames of `to`, and the worst that it then took to fall silent.
    bool pauses_arrive = false;
    std::uint32_t reaction_quanta = 0;
    Time reaction_time{};
    // The longest that `to` left between two frames of a storm, beyond what it meant to.
    Time storm_jitter{};
};

// Both directions, of two ports of one rate. Throws Inconclusive if the two are not joined.
std::array<Measurement, 2> calibrate_pair(Testbed& testbed, const Setup& setup, unsigned a,
                                          unsigned b, Time duration, unsigned& epoch);

// A port can do the best that it has done with any partner.
std::optional<Ability> ability_of(unsigned port, const std::vector<Measurement>& measurements);

}  // namespace uroce::tester
