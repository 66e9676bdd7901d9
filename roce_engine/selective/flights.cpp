#include "roce_engine/selective/flights.hpp"

#include <algorithm>
#include <cassert>

namespace uroce {

// Ranges of PSNs: one that may reach back before `base`, and then those of a receipt.
class Flights::Cover {
public:
    Cover(Psn first, std::uint32_t psns) : base_(first), first_{0, psns} {}
    explicit Cover(Psn end, std::span<const wire::Receipt::Range> held = {})
        : base_(end), first_{-std::int64_t{Psn::half_range}, 0}, held_(held) {}

    // Takes the covered packets out of `flights`, and calls `visit` with each run of them.
    template <typename Visitor>
    void cut_from(std::deque<Flight>& flights, bool are_in_psn_order, Visitor visit) const {
        for (auto at = flights.begin(); at != flights.end();) {
            const Flight flight = *at;
            const std::optional<Range> range = first_range_from(flight.first);
            if (!range && are_in_psn_order) return;
            if (!range || range->begin >= flight.packets) {
                ++at;
                continue;
            }
            const auto from = static_cast<std::uint32_t>(std::max<std::int64_t>(range->begin, 0));
            const auto to =
                static_cast<std::uint32_t>(std::min<std::int64_t>(range->end, flight.packets));
            visit(flight.part(from, to));
            if (to == flight.packets) {
                at = flights.erase(at);
            } else {
                *at = flight.part(to, flight.packets);
            }
            if (from != 0) at = std::next(flights.insert(at, flight.part(0, from)));
        }
    }

private:
    struct Range {
        std::int64_t begin;
        std::int64_t end;
    };

    // The first that ends after `psn`, counted from there.
    std::optional<Range> first_range_from(Psn psn) const {
        const std::int64_t offset =
            psn.before(base_) ? -std::int64_t{base_.since(psn)} : psn.since(base_);
        if (offset < first_.end) return Range{first_.begin - offset, first_.end - offset};
        const auto found = std::ranges::partition_point(
            held_, [offset](const auto& range) { return range.end <= offset; });
        if (found == held_.end()) return std::nullopt;
        return Range{found->begin - offset, found->end - offset};
    }

    Psn base_;
    Range first_;
    std::span<const wire::Receipt::Range> held_;
};

Arrived Flights::remove(const Cover& cover) {
    const std::uint32_t before = in_flight();
    Time newest{};
    cover.cut_from(originals_.flights, true, [&](const Flight& flight) {
        originals_.packets -= flight.packets;
        newest = flight.last_stamp();
    });
    cover.cut_from(repairs_.flights, false,
                   [this](const Flight& flight) { repairs_.packets -= flight.packets; });
    cover.cut_from(lost_, true, [](const Flight& /*flight*/) {});
    return {before - in_flight(), newest};
}

Arrived Flights::handle_receipt(const wire::Receipt& receipt) {
    return remove(Cover(receipt.next, receipt.held));
}

void Flights::forget_before(Psn end) {
    remove(Cover(end));
}

void Flights::send_again(Psn first, std::uint32_t packets) {
    remove(Cover(first, packets));
    add_lost({first, packets, {}});
}

void Flights::add_lost(const Flight& flight) {
    const auto is_earlier = [&](const Flight& other) { return other.first.before(flight.first); };
    lost_.insert(std::ranges::partition_point(lost_, is_earlier), flight);
}

void Flights::add_repair(const Flight& flight) {
    Flight& lost = lost_.front();
    assert(lost.first == flight.first && lost.packets >= flight.packets);
    lost = lost.part(flight.packets, lost.packets);
    if (lost.packets == 0) lost_.pop_front();
    repairs_.add(flight);
}

std::uint32_t Flights::repairs_in_flight() const {
    if (!described_end_) return repairs_.packets;
    std::uint32_t packets = 0;
    for (const Flight& repair : repairs_.flights)
        packets += is_described(repair) ? repair.packets : 0;
    return packets;
}

bool Flights::is_in_flight(Psn psn) const {
    const auto has_it = [psn](const Flight& flight) { return flight.has(psn); };
    return std::ranges::any_of(repairs_.flights, has_it) ||
           std::ranges::any_of(originals_.flights, has_it);
}

bool Flights::was_lost_lately(Psn psn) const {
    return std::ranges::any_of(latest_losses_,
                               [psn](const Flight& flight) { return flight.has(psn); });
}

void Flights::note_overtaken(const wire::Receipt& receipt, Time stamp) {
    if (stamp <= overtaken_before_) return;
    overtaken_before_ = stamp;
    described_end_.reset();
    if (receipt.is_partial && !receipt.held.empty())
        described_end_ = receipt.next + receipt.held.back().end;
}

bool Flights::is_suspect(const Flight& flight) const {
    return flight.stamp < overtaken_before_ && is_described(flight);
}

Time Flights::oldest_suspect() const {
    const std::deque<Flight>& originals = originals_.flights;
    const Time original =
        !originals.empty() && is_suspect(originals.front()) ? originals.front().stamp : never;
    for (const Flight& repair : repairs_.flights) {
        if (repair.stamp >= overtaken_before_) break;
        if (is_suspect(repair)) return std::min(original, repair.stamp);
    }
    return original;
}

Flight Flights::lose_oldest_suspects() {
    const Time stamp = oldest_suspect();
    const bool is_original = !originals_.flights.empty() && originals_.flights[0].stamp == stamp;
    Log& log = is_original ? originals_ : repairs_;
    const auto found = std::ranges::find(log.flights, stamp, &Flight::stamp);
    const Flight lost = *found;
    log.flights.erase(found);
    log.packets -= lost.packets;
    add_lost(lost);
    if (latest_losses_.size() == remembered_losses) latest_losses_.erase(latest_losses_.begin());
    latest_losses_.push_back(lost);
    return lost;
}

}  // namespace uroce
