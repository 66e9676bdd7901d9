// The management datagrams that wait to be sent, from one link's QP 1 to another's.
#pragma once

#include "roce_engine/management/datagram.hpp"
#include "roce_engine/transmit/burst.hpp"
#include "roce_engine/transmit/scheduler.hpp"

namespace uroce {

class ManagementOutbox {
public:
    explicit ManagementOutbox(std::uint32_t capacity) : waiting_(capacity) {}

    void push(const ManagementDatagram& datagram) {
        // The oldest wait for neighbours, who may be the inventions of a flood.
        if (waiting_.full()) waiting_.pop_front();
        waiting_.push_back(datagram);
        due_ = true;
    }

    // False while all of them wait for neighbours or for the end of a pause.
    bool is_due() const { return due_; }
    void try_again() { due_ = !waiting_.empty(); }

    void add_frames(Burst& burst, Router& router, const PauseState& pauses, Time now) {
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

private:
    FixedQueue<ManagementDatagram> waiting_;
    bool due_ = false;
    Psn psn_;
};

}  // namespace uroce
