#include "cli/stat/rates.hpp"

namespace uroce::cli {
namespace {

// A port's own counters may start again from zero.
Rates rates_between(const Counts& before, const Counts& after, double seconds) {
    Rates rates;
    for (const auto& [name, count] : after) {
        const auto old = before.find(name);
        const std::uint64_t base = old != before.end() && old->second <= count ? old->second : 0;
        rates[name] = static_cast<double>(count - base) / seconds;
    }
    return rates;
}

Counts earlier_counts(const abi::QpRecord& qp, const Sample& before) {
    const auto old = std::ranges::lower_bound(before.qps, qp.number, {}, &abi::QpRecord::number);
    const bool same =
        old != before.qps.end() && old->number == qp.number && old->serial == qp.serial;
    return same ? counts_of(*old) : Counts{};
}

}  // namespace

RateMeter::RateMeter(std::vector<Sample> first) {
    for (Sample& sample : first) {
        if (sample.link.error.empty())
            latest_.emplace(std::string(sample.link.name), std::move(sample));
    }
}

std::vector<Interval> RateMeter::advance(std::vector<Sample> samples) {
    std::vector<Interval> intervals;
    const auto now = std::chrono::system_clock::now();
    for (Sample& sample : samples) {
        Interval& interval = intervals.emplace_back(Interval{std::move(sample), now});
        if (interval.end.link.error.empty()) measure(interval);
    }
    return intervals;
}

// By the link's own clock, so a late answer does not bend the rates.
void RateMeter::measure(Interval& interval) {
    const Sample& after = interval.end;
    const auto [entry, is_new] = latest_.try_emplace(after.link.name);
    Sample& before = entry->second;
    interval.restarted = !is_new && before.link.started_at != after.link.started_at;
    if (interval.restarted) before = {};
    interval.seconds = after.link.uptime_seconds - before.link.uptime_seconds;
    interval.rates = rates_between(before.link.counters, after.link.counters, interval.seconds);
    for (const abi::QpRecord& qp : after.qps) {
        interval.qp_rates.push_back(
            rates_between(earlier_counts(qp, before), counts_of(qp), interval.seconds));
    }
    before = after;
}

}  // namespace uroce::cli
