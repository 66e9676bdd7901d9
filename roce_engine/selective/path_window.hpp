// How many packets a QP may have on its path, and how fast it may send them.
//
// A loss alone is no sign of congestion, since some paths lose packets at any rate. The window
// narrows when losses come with a queue, when they are too many to be chance, or on an ECN mark.
#pragma once

#include <cstdint>

#include "roce_engine/selective/round_trip.hpp"

namespace uroce {

class PathWindow {
public:
    // In packets. Without congestion, the window reaches `usual` however short the path is.
    struct Limits {
        std::uint32_t usual;
        std::uint32_t most;
    };

    static constexpr std::uint32_t first_packets = 32;

    explicit PathWindow(Limits limits);

    std::uint32_t packets() const { return static_cast<std::uint32_t>(packets_); }
    bool has_queue() const { return queued_rounds_ != 0; }
    const RoundTrip& round_trip() const { return round_trip_; }
    // In packets a nanosecond, or 0 for a path that is too short to need it.
    double pace() const { return pace_; }

    void note_in_flight(std::uint32_t packets) { round_.is_full |= packets >= 0.75 * packets_; }
    void handle_delivery(std::uint32_t packets);
    // The packet or query that left at `sent_at` has been answered.
    void handle_answer(Time sent_at, Time now);
    void handle_loss(std::uint32_t packets, Time sent_at, Time now);
    void handle_false_loss() { excess_losses_ = 0; }
    void handle_mark(Time now);

private:
    // From one moment until something that was sent after it has been answered.
    struct Round {
        Time began{};
        Time least_trip = never;
        std::uint32_t delivered = 0;
        bool is_full = false;  // the window was in use, so the round says something of the path
    };

    void end_round(Time now);
    void note_rate(double rate);
    double growth_per_round() const;
    bool is_plainly_empty() const;
    double best_rate() const { return std::max(best_rates_[0], best_rates_[1]); }
    // What the path delivers in that time.
    double packets_in(Time time) const { return best_rate() * static_cast<double>(time.count()); }
    void narrow(double packets, Time now);
    void set(double packets);

    const Limits limits_;
    double packets_ = 0;
    double pace_ = 0;
    double ceiling_;
    double growth_ = 1;  // packets for each that is delivered
    RoundTrip round_trip_;

    Round round_;
    Time recent_trip_{};  // the least of the last round
    std::uint32_t full_rounds_ = 0;
    std::uint32_t queued_rounds_ = 0;  // in a row
    std::uint32_t calm_rounds_ = 0;    // in a row, with neither a queue nor congestion
    std::array<double, 2> best_rates_{};

    // At first the window doubles in each round, until the rate has stopped rising.
    bool is_starting_ = true;
    double rate_to_beat_ = 0;
    std::uint32_t flat_rounds_ = 0;

    double excess_losses_ = 0;  // beyond those that are tolerated
    Time narrowed_at_{};
    bool awaits_effect_ = false;  // of that narrowing
};

}  // namespace uroce
