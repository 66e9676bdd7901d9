#include "roce_engine/management/outbox.hpp"

namespace uroce {

void ManagementOutbox::add_frames(Burst& burst, Router& router, const PauseState& pauses,
                                  Time now) {
    std::uint32_t unseen = waiting_.size();
    for (; unseen != 0 && burst.room() != 0; --unseen) {
        const ManagementDatagram datagram = waiting_.front();
        waiting_.pop_front();
        Route route;
        if (!router.find_route(route, datagram.path, Qpn::management, Qpn::management, now) ||
            pauses.holds(route.priority)) {
            waiting_.push_back(datagram);
            continue;
        }
        constexpr std::uint32_t bytes = sizeof datagram.mad;
        burst.open(route,
                   {.opcode = wire::opcode(wire::Service::ud, wire::Code::send_only),
                    .psn = psn_,
                    .qkey_or_srq = management_qkey},
                   bytes, {});
        burst.append(datagram.mad.data(), bytes);
        burst.close();
        psn_ += 1;
    }
    due_ = unseen != 0;
}

}  // namespace uroce
