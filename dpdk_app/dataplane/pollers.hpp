// What one dataplane core does for the threads that wait inside ibv_poll_cq: it tells them when
// there is news, says when they should sleep, and keeps track of the cores that they are on.
#pragma once

#include <vector>

#include "dpdk_app/clients/cores.hpp"

namespace uroce {

class Pollers {
public:
    // Where they are, seen from the caller's core.
    struct Whereabouts {
        bool here = false;
        bool elsewhere = false;
    };

    Pollers(const std::vector<Doorbells*>& clients, unsigned core)
        : clients_(clients), core_(core) {}

    // Tells the threads that are watching, and returns where those that had news are.
    Whereabouts tell_news();
    // Wakes those that have been told news, and with `all_lenders` those that sleep only to lend
    // the NIC their cores.
    void wake(bool all_lenders);
    // With none, the lenders are woken.
    void announce(abi::BusyCores cores);
    // Of the threads that have waited since the last call.
    Whereabouts take_census();

private:
    const std::vector<Doorbells*>& clients_;
    unsigned core_;
};

}  // namespace uroce
