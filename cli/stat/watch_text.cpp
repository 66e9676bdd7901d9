// Rates, for a person: a line for each link, and for each priority and QP that was asked for.
#include <fmt/chrono.h>

#include <iostream>

#include "cli/stat/formats.hpp"

namespace uroce::cli {
namespace {

// Bytes sent and received, and then packets.
using TrafficNames = std::array<std::string_view, 4>;
constexpr TrafficNames of_link{"port_xmit_bytes", "port_rcv_bytes", "port_xmit_packets",
                               "port_rcv_packets"};
constexpr TrafficNames of_part{"tx_bytes", "rx_bytes", "tx_packets", "rx_packets"};

// These move with any traffic, so they would bury the ones that tell of trouble.
constexpr std::array<std::string_view, 7> routine{
    "rx_roce_packets", "rx_write_requests", "rx_read_requests", "rx_atomic_requests",
    "bytes_mapped",    "bytes_copied",      "rx_handed_over"};

struct Line {
    std::string source;
    std::string figures;
};

// Three digits, as in "12.5G".
std::string rounded(double rate) {
    for (const char* prefix : {"", "k", "M", "G"}) {
        if (rate < 999.5) return fmt::format("{:.3g}{}", rate, prefix);
        rate /= 1000;
    }
    return fmt::format("{:.3g}T", rate);
}

bool is_noteworthy(const std::string& name) {
    const std::optional<PriorityCounter> part = as_priority_counter(name);
    const std::string& bare = part ? part->name : name;
    const auto among = [&](const auto& names) { return std::ranges::count(names, bare) != 0; };
    return !among(of_link) && !among(of_part) && !among(routine);
}

std::string figures(const Rates& rates, const TrafficNames& traffic) {
    std::string text;
    for (const std::string_view name : traffic) {
        const double rate = rates.at(std::string(name));
        text += fmt::format("{:>10}", rounded(name.ends_with("bytes") ? 8 * rate : rate));
    }
    for (const auto& [name, rate] : rates) {
        if (rate != 0 && is_noteworthy(name)) text += fmt::format("  {}={}", name, rounded(rate));
    }
    return text;
}

void add_lines(std::vector<Line>& lines, const Interval& interval, bool with_priorities) {
    const LinkReport& link = interval.end.link;
    if (!link.error.empty()) return lines.push_back({link.name, "  (" + link.state + ")"});
    lines.push_back({link.name, figures(interval.rates, of_link) +
                                    (interval.restarted ? "  (restarted)" : "") +
                                    (link.state != "up" ? "  (" + link.state + ")" : "")});
    for (const auto& [priority, rates] : by_priority(interval.rates)) {
        const auto moved = [](const auto& entry) { return entry.second != 0; };
        if (with_priorities && std::ranges::any_of(rates, moved))
            lines.push_back(
                {fmt::format("{}/prio{}", link.name, priority), figures(rates, of_part)});
    }
    for (std::size_t i = 0; i < interval.qp_rates.size(); ++i) {
        const abi::QpRecord& qp = interval.end.qps[i];
        lines.push_back(
            {link.name + '/' + qpn_text(qp.number), figures(interval.qp_rates[i], of_part)});
        if (qp.failure != abi::QpFailure::none)
            lines.back().figures += fmt::format("  ({})", abi::words_for(qp.failure).name);
    }
}

}  // namespace

void WatchTable::print(const std::vector<Interval>& intervals) {
    if (intervals.empty()) {
        std::cerr << no_link_advice << '\n';
        return;
    }
    std::vector<Line> lines;
    for (const Interval& interval : intervals) add_lines(lines, interval, with_priorities_);

    constexpr std::size_t least_width = 16;
    std::size_t width = std::max(source_width_, least_width);
    for (const Line& line : lines) width = std::max(width, line.source.size());
    if (std::exchange(source_width_, width) != width) {
        std::cout << fmt::format("{:10}{:{}}{:>10}{:>10}{:>10}{:>10}  OTHERS/S\n", "TIME", "SOURCE",
                                 width, "TX-BIT/S", "RX-BIT/S", "TX-PKT/S", "RX-PKT/S");
    }
    const std::tm time = fmt::localtime(std::chrono::system_clock::to_time_t(intervals[0].time));
    for (const Line& line : lines)
        std::cout << fmt::format("{:%T}  {:{}}{}\n", time, line.source, width, line.figures);
}

}  // namespace uroce::cli
