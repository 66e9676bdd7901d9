// Prometheus's text format, version 0.0.4.
#include <fmt/core.h>

#include <iostream>

#include "cli/stat/formats.hpp"

namespace uroce::cli {
namespace {

std::string label(std::string_view name, std::string_view value) {
    std::string text = std::string(name) + "=\"";
    for (const char c : value) {
        if (c == '\\' || c == '"' || c == '\n') text += '\\';
        text += c == '\n' ? 'n' : c;
    }
    return text + '"';
}

// The format wants all the lines of one metric together, whichever link they are for.
class Exposition {
public:
    void add_link(const Sample& sample);
    void print() const {
        for (const auto& [name, lines] : metrics_) std::cout << lines;
    }

private:
    void add_counter_of_link(const std::string& link, const std::string& name, std::uint64_t count);
    void add_qp(const LinkReport& report, const abi::QpRecord& qp);
    void add_recovery(const std::string& labels, const abi::QpRecord& qp);

    template <typename Number>
    void add(const std::string& name, const std::string& labels, Number value,
             std::string_view help) {
        std::string& lines = metrics_[name];
        if (lines.empty()) {
            lines = fmt::format("# HELP uroce_{0} {1}\n# TYPE uroce_{0} {2}\n", name, help,
                                name.ends_with("_total") ? "counter" : "gauge");
        }
        lines += fmt::format("uroce_{}{{{}}} {}\n", name, labels, value);
    }

    std::map<std::string, std::string> metrics_;
};

void Exposition::add_link(const Sample& sample) {
    const LinkReport& report = sample.link;
    const std::string link = label("link", report.name);
    add("link_responsive", link, report.error.empty() ? 1 : 0, "Whether the link gave a report.");
    if (!report.error.empty()) return;
    add("link_up", link, report.state == "up" ? 1 : 0, "Whether the link's port is up.");
    add("link_info",
        link + ',' + label("port", report.port) + ',' + label("driver", report.driver) + ',' +
            label("recovery", report.recovery) + ',' + label("transport", report.transport),
        1, "What the link is attached to, the recovery that it offers, and its transport.");
    add("link_start_time_seconds", link, report.started_at, "When the link started, since 1970.");
    for (const auto& [kind, count] : report.objects)
        add("objects", link + ',' + label("kind", kind), count, "Objects that exist now.");
    for (const auto& [name, count] : report.counters) add_counter_of_link(link, name, count);
    for (const abi::QpRecord& qp : sample.qps) add_qp(report, qp);
}

void Exposition::add_counter_of_link(const std::string& link, const std::string& name,
                                     std::uint64_t count) {
    const std::optional<PriorityCounter> part = as_priority_counter(name);
    if (!part) return add(name + "_total", link, count, "The link's counter " + name + '.');
    const std::string labels = link + ',' + label("priority", std::to_string(part->priority));
    if (part->name == "rx_pause_duration") {
        return add("priority_rx_pause_duration_seconds_total", labels,
                   static_cast<double>(count) / 1e6, "Time for which the priority was held.");
    }
    add("priority_" + part->name + "_total", labels, count,
        "One priority's counter " + part->name + '.');
}

void Exposition::add_qp(const LinkReport& report, const abi::QpRecord& qp) {
    constexpr std::array<std::string_view, 13> describing{
        "type",     "state",    "pid",     "uid",  "command",   "peer_address", "peer_qpn",
        "priority", "recovery", "failure", "port", "peer_port", "crc"};
    const std::string labels =
        label("link", report.name) + ',' + label("qpn", std::to_string(qp.number));
    std::string description = labels;
    abi::for_each_property(qp, [&](std::string_view name, const auto& value) {
        if (std::ranges::count(describing, name) != 0)
            description += ',' + label(name, fmt::format("{}", value));
    });
    add("qp_info", description, 1, "A QP's state, owner and peer.");
    if (!report.is_iwarp()) {
        add("qp_rate_limit_bytes_per_second", labels, qp.rate_limit_bps / 8,
            "The rate that a QP is held to, or 0 for none.");
        if (qp.connected && qp.reliable) add_recovery(labels, qp);
    }
    for (const auto& [name, count] : counts_of(qp))
        add("qp_" + name + "_total", labels, count, "One QP's counter " + name + '.');
}

void Exposition::add_recovery(const std::string& labels, const abi::QpRecord& qp) {
    add("qp_window_bytes", labels, qp.window_bytes, "What a QP may have in flight.");
    if (qp.round_trip_ns != 0) {
        add("qp_round_trip_seconds", labels, static_cast<double>(qp.round_trip_ns) / 1e9,
            "The round trip that a QP has measured.");
    }
    if (qp.recovery == abi::Recovery::selective) {
        add("qp_held_bytes", labels, qp.held_bytes,
            "Memory in which a QP holds packets that came early.");
    }
}

}  // namespace

void print_prometheus(const std::vector<Sample>& samples) {
    Exposition exposition;
    for (const Sample& sample : samples) exposition.add_link(sample);
    exposition.print();
}

}  // namespace uroce::cli
