#include "roce_engine/selective/outflow.hpp"

#include <utility>

#include "roce_engine/transmit/turn.hpp"

namespace uroce {
namespace {

using namespace std::chrono_literals;

// A turn that comes late may catch up on this much time.
constexpr Time pacing_slack = 500us;
// A longer batch would make a queue of its own.
constexpr Time batch_time = 250us;

constexpr Time least_reordering = 8us;

constexpr Time least_query_wait = 100us, usual_query_wait = 1ms, most_query_wait = 1s;
constexpr std::uint32_t most_queries = 20;

}  // namespace

std::uint32_t Outflow::allowance(std::uint32_t in_flight, Time now) {
    const double pace = window.pace();
    const auto packets_in = [pace](Time time) { return pace * static_cast<double>(time.count()); };
    // Packets that leave together cost less, so a little room is left to add up. At a full queue
    // that also makes the widest window the likeliest to lose, which is what keeps windows alike.
    std::uint32_t batch = std::clamp(window.packets() / 8, 1U, packets_per_turn);
    if (pace != 0 && !window.has_queue())
        batch = std::min(batch, 1 + static_cast<std::uint32_t>(packets_in(batch_time)));
    if (in_flight + batch > window.packets()) return 0;
    const std::uint32_t room = window.packets() - in_flight;
    if (pace == 0) return room;

    credit_ = std::min(credit_ + packets_in(now - std::exchange(credited_to_, now)),
                       batch + packets_in(pacing_slack));
    if (credit_ >= batch) return static_cast<std::uint32_t>(std::min<double>(credit_, room));
    paced_until_ = now + Time(static_cast<Time::rep>((batch - credit_) / pace) + 1);
    return 0;
}

std::uint64_t Outflow::stamp_query(Time now) {
    last_stamp_ = std::max(now, last_stamp_ + Time{1});
    first_query_ = std::min(first_query_, last_stamp_);
    return static_cast<std::uint64_t>(last_stamp_.count());
}

void Outflow::handle_report(const wire::Report& report, Time now) {
    const std::array streams{std::pair(&requests, &report.requests),
                             std::pair(&responses, &report.responses)};
    const Time echo(static_cast<Time::rep>(report.echo));
    Time newest = echo >= first_query_ && echo <= last_stamp_ ? echo : Time{};
    std::uint32_t delivered = 0;
    window.note_in_flight(in_flight());
    for (const auto& [flights, receipt] : streams) {
        if (!receipt->is_present) continue;
        const Arrived arrived = flights->handle_receipt(*receipt);
        delivered += arrived.packets;
        newest = std::max(newest, arrived.newest);
        if (receipt->duplicate && flights->was_lost_lately(*receipt->duplicate))
            handle_false_loss(now);
    }
    unanswered_queries_ = 0;
    if (report.requests.is_present && report.requests.refused_next) refused_ = report.requests.next;
    // A packet or a report that has been overtaken says nothing of the round trip.
    if (newest > newest_answered_) {
        newest_answered_ = newest;
        window.handle_answer(newest, now);
    }
    window.handle_delivery(delivered);
    for (const auto& [flights, receipt] : streams) {
        if (receipt->is_present) flights->note_overtaken(*receipt, newest);
    }
    find_losses(now);
}

Time Outflow::patience() const {
    const RoundTrip& trip = window.round_trip();
    return trip.latest() + std::max(trip.least() / 4, reordering_);
}

void Outflow::handle_false_loss(Time now) {
    const RoundTrip& trip = window.round_trip();
    window.handle_false_loss();
    if (now < widened_at_ + trip.smoothed()) return;
    widened_at_ = now;
    reordering_ = std::min(2 * std::max({reordering_, trip.least() / 4, least_reordering}),
                           std::max(trip.smoothed(), most_reordering_));
}

void Outflow::find_losses(Time now) {
    for (Flights* flights : {&requests, &responses}) {
        while (flights->oldest_suspect() <= now - patience()) {
            const Flight lost = flights->lose_oldest_suspects();
            if (flights == &requests && lost.first == refused_) continue;
            window.handle_loss(lost.packets, lost.stamp, now);
            if (now < shrunk_at_ + patience()) continue;
            shrunk_at_ = now;
            reordering_ -= reordering_ / 16;
        }
    }
}

// Nothing overtakes the last packets that were sent, so a query is sent to do that. On a long path
// it follows well before their report could have come.
Time Outflow::query_time() const {
    if (in_flight() == 0 || unanswered_queries_ >= most_queries) return never;
    const Time trip = window.round_trip().smoothed();
    const Time wait =
        trip == Time{} ? usual_query_wait
                       : std::max(std::clamp(trip, least_query_wait, usual_query_wait), trip / 4);
    return last_stamp_ + std::min(wait * (std::int64_t{1} << unanswered_queries_), most_query_wait);
}

Time Outflow::deadline() const {
    const Time suspect = oldest_suspect();
    return std::min(paced_until_, suspect == never ? query_time() : suspect + patience());
}

bool Outflow::handle_deadline(Time now) {
    paced_until_ = never;
    find_losses(now);
    if (oldest_suspect() != never || now < query_time()) return false;
    ++unanswered_queries_;
    stamp_query(now);  // the next wait begins now, even if the port is busy
    return true;
}

}  // namespace uroce
