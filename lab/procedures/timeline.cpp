#include "lab/procedures/timeline.hpp"

#include <set>

namespace uroce::tester {
namespace {

// `amount` at `port`, for each of its seconds.
template <typename Amount>
double per_second(const Snapshot& first, const Snapshot& last, unsigned port, Amount amount) {
    const double seconds = seconds_in(last.at(port).port.now - first.at(port).port.now);
    return seconds > 0 ? (amount(last.at(port)) - amount(first.at(port))) / seconds : 0;
}

auto bits_of(const Flow& flow, std::uint64_t FlowCounts::*bytes) {
    return [number = flow.number, bytes](const Observation& seen) {
        return 8 * static_cast<double>(seen.flow(number).*bytes);
    };
}

double seconds_paused(const Observation& seen) {
    return seconds_in(seen.port.paused_for);
}

}  // namespace

double Window::sent_bits_per_second(const Flow& flow) const {
    return per_second(first, last, flow.from, bits_of(flow, &FlowCounts::sent_bytes));
}

double Window::received_bits_per_second(const Flow& flow) const {
    return per_second(first, last, flow.to, bits_of(flow, &FlowCounts::received_bytes));
}

double Window::sent_bits_per_second(const std::vector<Flow>& flows) const {
    double sum = 0;
    for (const Flow& flow : flows) sum += sent_bits_per_second(flow);
    return sum;
}

double Window::received_bits_per_second(const std::vector<Flow>& flows) const {
    double sum = 0;
    for (const Flow& flow : flows) sum += received_bits_per_second(flow);
    return sum;
}

double Window::paused_share(unsigned port) const {
    return std::min(per_second(first, last, port, seconds_paused), 1.0);
}

double Window::late_share() const {
    double most = 0;
    for (const auto& [port, ignored] : first) {
        most = std::max(most, per_second(first, last, port, [](const Observation& seen) {
                            return seconds_in(seen.port.late_by);
                        }));
    }
    return most;
}

std::size_t Timeline::mark() {
    Snapshot& snapshot = snapshots_.emplace_back();
    for (const auto& [port, seen] : session_.snapshot()) {
        snapshot[port] = {.port = seen.port, .flows = seen.flows};
    }
    return snapshots_.size() - 1;
}

std::size_t Timeline::record(Time duration, unsigned samples) {
    const unsigned port = session_.snapshot().begin()->first;
    const Time began = session_.now(port);
    for (unsigned sample = 1; sample <= samples; ++sample) {
        session_.run_until_time(port, began + duration * sample / samples);
        mark();
    }
    return snapshots_.size() - 1;
}

void Timeline::draw(Outcome& outcome, const std::string& subject) const {
    const auto series_of = [&](const std::string& name, unsigned colour, unsigned port,
                               const auto& amount, double scale) {
        report::Series series{.name = name, .colour = colour, .dashes = colour, .marked = false};
        for (std::size_t i = 1; i < snapshots_.size(); ++i) {
            if (between(i - 1, i, port) == Time{}) continue;
            series.points.push_back(
                {1e3 * seconds_in(between(0, i - 1, port) + between(i - 1, i, port) / 2),
                 scale * per_second(snapshots_[i - 1], snapshots_[i], port, amount)});
        }
        return series;
    };
    const std::string suffix = subject.empty() ? "" : ", " + subject;
    report::Chart rates{"Rate of each flow at its receiver" + suffix, {"Time (ms)"}, {"Gb/s"}};
    std::set<unsigned> senders;
    for (const Flow& flow : session_.flows()) {
        rates.series.push_back(series_of(flow.name, flow.number - 1, flow.to,
                                         bits_of(flow, &FlowCounts::received_bytes), 1e-9));
        senders.insert(flow.from);
    }
    outcome.charts.push_back(std::move(rates));

    const auto was_paused = [&](unsigned port) {
        return snapshots_.back().at(port).port.paused_for != Time{};
    };
    if (std::ranges::none_of(senders, was_paused)) return;
    report::Chart pauses{
        "Pauses from the switch" + suffix, {"Time (ms)"}, {"% of the time paused"}};
    for (const unsigned port : senders) {
        const auto colour = static_cast<unsigned>(pauses.series.size());
        pauses.series.push_back(series_of(session_.name(port), colour, port, seconds_paused, 100));
        // Ports count whole microseconds, so a sample can come out a little over.
        for (report::Point& point : pauses.series.back().points) point.y = std::min(point.y, 100.0);
    }
    outcome.charts.push_back(std::move(pauses));
}

}  // namespace uroce::tester
