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
    void add_frames(Burst& burst, Router& router, const PauseState& pauses, Time now);

private:
    FixedQueue<ManagementDatagram> waiting_;
    bool due_ = false;
    Psn psn_;
};

}  // namespace uroce
