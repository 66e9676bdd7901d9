// A RoCE QP: a verbs QP, and what it takes to carry its messages in packets.
#pragma once

#include "roce_engine/arrivals.hpp"
#include "roce_engine/congestion/pacer.hpp"
#include "roce_engine/ethernet/route.hpp"
#include "roce_engine/recovery/go_back_n.hpp"
#include "roce_engine/requester/state.hpp"
#include "roce_engine/responder/state.hpp"
#include "roce_engine/selective/state.hpp"

namespace uroce {

struct RoceQp final : QueuePair {
    explicit RoceQp(const QpSetup& setup, std::uint32_t window_packets = 0)
        : QueuePair(setup), requester(*this, sends.capacity(), window_packets) {}

    wire::Service service() const {
        if (is_reliable()) return is_xrc() ? wire::Service::xrc : wire::Service::rc;
        return type == abi::QpType::uc ? wire::Service::uc : wire::Service::ud;
    }

    std::uint32_t packets_for(std::uint32_t length) const {
        return length == 0 ? 1 : ((length - 1) >> std::countr_zero(mtu())) + 1;
    }

    void count_received(std::uint32_t frame_bytes, std::uint32_t packets = 1) {
        traffic.rx_packets += packets;
        traffic.rx_bytes += std::uint64_t{frame_bytes} * packets;
    }

    bool is_selective(Side side) const {
        if (side == Side::responder) return responder.is_selective();
        return requester.agreement >= Agreement::draining;
    }
    bool is_selective() const {
        return is_selective(Side::requester) || is_selective(Side::responder);
    }
    // Apart from ACKs and NAKs.
    bool owes_responses() const {
        return !responder.replies.empty() ||
               (selective && selective->outflow.responses.next_repair() != nullptr);
    }
    bool has_more_to_answer() const { return responder.has_more_to_send() || owes_responses(); }

    abi::QpAttributes query() const override;

    abi::QpTraffic traffic;
    Arrivals arrivals;
    Gid own_address{};
    Route route;

    RequesterState requester;
    GoBackN recovery;
    std::unique_ptr<SelectiveState> selective;

    Pacer pacer;
    struct {
        QpTimer pacing_timer;
        Side last_sender = Side::requester;
        Time next_cnp_at{};
    } congestion{QpTimer(*this)};

    Turn responder_turn{*this, Side::responder};
    ResponderState responder;

    abi::QpProtocolCounters counters;
};

// Every QP in a RoCE link's registry is a RoceQp.
inline RoceQp& as_roce(QueuePair& qp) {
    return static_cast<RoceQp&>(qp);
}
inline RoceQp* as_roce(QueuePair* qp) {
    return static_cast<RoceQp*>(qp);
}

}  // namespace uroce
