// The management datagrams that wait to be sent from a link's QP 1.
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
            if (datagram.follows_silence) router.doubt(datagram.path, now);
            const Qpn to = datagram.padded_bytes != 0 ? padded_management_qpn : datagram.peer_qpn;
            Route route;
            if (!router.find_route(route, datagram.path, Qpn::management, to, now) ||
                pauses.holds(route.priority)) {
                waiting_.push_back(datagram);
                continue;
            }
            add_packet(burst, route, datagram);
            psn_ += 1;
        }
        due_ = unseen != 0;
    }

private:
    // A padded one has the headers of a WRITE with immediate, which are longer.
    void add_packet(Burst& burst, const Route& route, const ManagementDatagram& datagram) const {
        using enum wire::Code;
        static constexpr std::array<std::byte, wire::max_path_mtu> padding{};
        constexpr std::uint32_t mad_bytes = sizeof datagram.mad;
        const std::uint32_t bytes = std::max<std::uint32_t>(mad_bytes, datagram.padded_bytes);
        const std::uint8_t opcode = datagram.padded_bytes != 0
                                        ? wire::opcode(wire::Service::uc, write_only_immediate)
                                        : wire::opcode(wire::Service::ud, send_only);
        burst.open(route, {.opcode = opcode, .psn = psn_, .qkey_or_srq = management_qkey}, bytes,
                   {});
        burst.append(datagram.mad.data(), mad_bytes);
        burst.append(padding.data(), bytes - mad_bytes);
        burst.close();
    }

    FixedQueue<ManagementDatagram> waiting_;
    bool due_ = false;
    Psn psn_;
};

}  // namespace uroce
