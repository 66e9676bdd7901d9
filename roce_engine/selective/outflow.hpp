// All that one QP sends under selective repeat: when it may send, what has been lost, and when it
// must ask. Its requests and its responses take the same path, so they share one window.
#pragma once

#include "roce_engine/selective/flights.hpp"
#include "roce_engine/selective/path_window.hpp"

namespace uroce {

class Outflow {
public:
    // It waits for a late packet for at most `most_reordering`, or a round trip if that is longer.
    Outflow(PathWindow::Limits limits, Time most_reordering)
        : window(limits), most_reordering_(most_reordering) {}

    // How many packets may leave now. If none, a report or the deadline will change that.
    std::uint32_t allowance(std::uint32_t in_flight, Time now);
    std::uint32_t in_flight() const { return requests.in_flight() + responses.in_flight(); }
    std::uint32_t repairs_in_flight() const {
        return requests.repairs_in_flight() + responses.repairs_in_flight();
    }
    Flight stamp(Psn first, std::uint32_t packets, Time now) {
        const Flight flight{first, packets, std::max(now, last_stamp_ + Time{1})};
        last_stamp_ = flight.last_stamp();
        if (window.pace() != 0) credit_ -= packets;
        return flight;
    }

    // Whether its next report must ask for one.
    bool is_asking() const { return unanswered_queries_ != 0; }
    void ask() { unanswered_queries_ = std::max(unanswered_queries_, 1U); }
    std::uint64_t stamp_query(Time now);

    // The receipts that are present must be about this connection.
    void handle_report(const wire::Report& report, Time now);

    Time deadline() const;
    // True if a query is due.
    bool handle_deadline(Time now);

    Flights requests;
    Flights responses;
    PathWindow window;

private:
    // For how long after it left a packet that has been overtaken may still arrive.
    Time patience() const;
    Time oldest_suspect() const {
        return std::min(requests.oldest_suspect(), responses.oldest_suspect());
    }
    Time query_time() const;
    void find_losses(Time now);
    void handle_false_loss(Time now);

    Time last_stamp_{};
    Time newest_answered_{};
    Time first_query_ = never;
    std::uint32_t unanswered_queries_ = 0;
    std::optional<Psn> refused_;  // a request that the path delivered, and the peer did not take

    const Time most_reordering_;
    Time reordering_{};  // as learnt from repairs that were needless
    Time widened_at_{};
    Time shrunk_at_{};

    double credit_ = 0;  // in packets
    Time credited_to_{};
    Time paced_until_ = never;
};

}  // namespace uroce
