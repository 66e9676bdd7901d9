#include "roce_engine/selective/path_window.hpp"

#include <utility>

namespace uroce {
namespace {

using namespace std::chrono_literals;

constexpr double least_packets = 4;
constexpr Time longest_round_trip = 10s;

// As TCP's CUBIC, so that neither gains on the other by a loss that hits both.
constexpr double kept_on_congestion = 0.7;

// Chance may lose this share of the packets. A few more than that, close together, are an overflow.
constexpr double tolerated_loss = 0.025;
constexpr double overflow_packets = 6;
// On a long path even a short queue shows, so a loss without one says less.
constexpr Time long_round_trip = 4ms;
constexpr double weight_without_queue = 0.2;

// Hosts add this much to a round trip by their own bursts and scheduling.
constexpr Time host_delay = 250us;
// A host that stalls can delay a whole round, but a queue that overflows has stood for longer.
constexpr std::uint32_t rounds_of_real_queue = 2;

constexpr std::uint32_t rounds_per_rate_period = 4;
constexpr std::uint32_t flat_rounds_to_end_start = 3;
// TCP needs some time to take back what it gave up after a loss. Then the room is taken to be free.
constexpr std::uint32_t calm_rounds_before_hurry = 32;

}  // namespace

PathWindow::PathWindow(Limits limits) : limits_(limits), ceiling_(limits.usual) {
    set(first_packets);
}

void PathWindow::set(double packets) {
    packets_ = std::min({std::max(packets, least_packets), ceiling_, 1.0 * limits_.most});
    const double gain = is_starting_ ? 2 : 1.25;
    const bool is_paced = round_trip_.least() > host_delay;
    pace_ = is_paced ? gain * packets_ / static_cast<double>(recent_trip_.count()) : 0;
}

void PathWindow::handle_delivery(std::uint32_t packets) {
    round_.delivered += packets;
    excess_losses_ = std::max(excess_losses_ - tolerated_loss * packets, 0.0);
    if (!awaits_effect_) set(packets_ + growth_ * packets);
}

void PathWindow::handle_answer(Time sent_at, Time now) {
    const Time trip = std::clamp(now - sent_at, Time{1}, longest_round_trip);
    round_trip_.add(trip, now);
    round_.least_trip = std::min(round_.least_trip, trip);
    if (sent_at > narrowed_at_) awaits_effect_ = false;
    if (sent_at >= round_.began) end_round(now);
}

void PathWindow::end_round(Time now) {
    const Round round = std::exchange(round_, {.began = now});
    const bool is_first = std::exchange(recent_trip_, round.least_trip) == Time{};
    const Time least = round_trip_.least();
    const bool is_queued = round.least_trip > least + std::max(least / 16, host_delay);
    queued_rounds_ = is_queued ? queued_rounds_ + 1 : 0;
    if (is_queued) calm_rounds_ = 0;

    if (round.is_full && !is_first) {
        if (!is_queued) ++calm_rounds_;
        note_rate(round.delivered /
                  static_cast<double>(std::max(now - round.began, least).count()));
        // Where nothing is lost or marked, this stops the queue at the least round trip of late.
        ceiling_ = std::max<double>(limits_.usual, (is_starting_ ? 3 : 2) * packets_in(least));
    }
    growth_ = round.is_full ? growth_per_round() / packets_ : 0;
    set(packets_);
}

void PathWindow::note_rate(double rate) {
    if (++full_rounds_ % rounds_per_rate_period == 0) best_rates_ = {0, best_rates_[0]};
    best_rates_[0] = std::max(best_rates_[0], rate);
    // On a short path the rate soon levels off, but a wider window still rides out hosts' stalls.
    if (rate >= rate_to_beat_ || (pace_ == 0 && packets_ < limits_.usual)) {
        rate_to_beat_ = 1.25 * rate;
        flat_rounds_ = 0;
    } else if (++flat_rounds_ == flat_rounds_to_end_start) {
        is_starting_ = false;
    }
}

// Equal steps bring the windows at one bottleneck together. They lengthen only on an idle path.
double PathWindow::growth_per_round() const {
    if (is_starting_) return packets_;
    const double hurry = (1.0 * calm_rounds_ - calm_rounds_before_hurry) / 256;
    return std::max(1.0, std::min(hurry, 0.25) * packets_);
}

bool PathWindow::is_plainly_empty() const {
    const Time least = round_trip_.least();
    return least >= long_round_trip && std::min(round_trip_.latest(), round_trip_.smoothed()) <=
                                           least + std::max(least / 32, 2 * host_delay);
}

void PathWindow::handle_loss(std::uint32_t packets, Time sent_at, Time now) {
    const double weight = is_plainly_empty() ? weight_without_queue : 1;
    excess_losses_ = std::min(excess_losses_ + weight * packets, overflow_packets + 2);
    if (sent_at <= narrowed_at_) return;  // those were sent into the congestion that it answered
    if (excess_losses_ >= overflow_packets) {
        narrow(packets_ * (is_starting_ ? 0.5 : kept_on_congestion), now);
    } else if (!is_starting_ && queued_rounds_ >= rounds_of_real_queue) {
        // This one may have been chance, so only what waits in the queue is given up.
        const double without_queue = packets_in(round_trip_.least() + host_delay / 2);
        if (without_queue < packets_)
            narrow(std::max(without_queue, packets_ * kept_on_congestion), now);
    }
}

void PathWindow::handle_mark(Time now) {
    if (!awaits_effect_) narrow(packets_ * kept_on_congestion, now);
}

void PathWindow::narrow(double packets, Time now) {
    is_starting_ = false;
    awaits_effect_ = true;
    narrowed_at_ = now;
    calm_rounds_ = 0;
    set(packets);
    growth_ = growth_per_round() / packets_;
}

}  // namespace uroce
