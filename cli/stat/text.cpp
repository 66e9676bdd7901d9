// Totals, for a person.
#include <fmt/core.h>

#include <iostream>

#include "cli/stat/formats.hpp"
#include "cli/table.hpp"

namespace uroce::cli {
namespace {

constexpr std::size_t max_regions_shown = 20;

void print_counts(const char* title, const Counts& counts) {
    std::vector<Row> rows;
    for (const auto& [name, count] : counts) rows.push_back({name, std::to_string(count)});
    std::cout << '\n' << title << '\n';
    print_table(rows, "  ");
}

Row row_of(const RegionReport& region) {
    return {fmt::format("{:#x}", region.address), std::to_string(region.length),
            std::to_string(region.mapped_bytes), region.copy_reason};
}

void print_client(const ClientReport& client) {
    std::cout << "\nClient " << client.pid << " (QPs: " << client.qps
              << ", ring pages: " << client.ring_pages << ")\n";
    if (client.regions.empty()) return;
    const std::size_t shown = std::min(client.regions.size(), max_regions_shown);
    std::vector<Row> rows{{"REGION", "BYTES", "MAPPED", "WHY THE REST IS COPIED"}};
    for (const auto& region : std::span(client.regions).first(shown))
        rows.push_back(row_of(region));
    print_table(rows, "  ");
    if (shown < client.regions.size()) {
        std::cout << "  and " << client.regions.size() - shown << " more, which --json lists\n";
    }
}

void print_priorities(const Counts& counters) {
    std::vector<Row> rows{{"PRIORITY", "TX-PACKETS", "TX-BYTES", "RX-PACKETS", "RX-BYTES",
                           "TX-PAUSES", "RX-PAUSES", "PAUSED-US"}};
    for (const auto& [priority, counts] : by_priority(counters)) {
        Row& row = rows.emplace_back(Row{std::to_string(priority)});
        for (const char* name : {"tx_packets", "tx_bytes", "rx_packets", "rx_bytes", "tx_pause",
                                 "rx_pause", "rx_pause_duration"})
            row.push_back(std::to_string(counts.at(name)));
    }
    std::cout << "\nPriorities\n";
    print_table(rows, "  ");
}

// Each cell under its heading.
using QpCells = std::vector<std::pair<const char*, std::string>>;

QpCells cells_of(const abi::QpRecord& qp) {
    const bool is_iwarp = qp.transport == abi::TransportKind::iwarp;
    const auto of_peer = [&](const std::string& text) { return qp.connected ? text : "-"; };
    QpCells cells{{"QP", qpn_text(qp.number)},       {"TYPE", abi::name_of(qp.type)},
                  {"STATE", abi::name_of(qp.state)}, {"PID", std::to_string(qp.owner.pid)},
                  {"COMMAND", qp.owner.name()},      {"PEER", of_peer(to_string(qp.peer_address))}};
    if (is_iwarp) {
        const abi::QpStream& stream = qp.stream;
        cells.emplace_back("PEER-PORT", of_peer(std::to_string(stream.peer_port)));
        cells.emplace_back("PORT", of_peer(std::to_string(stream.port)));
        cells.emplace_back("CRC", of_peer(stream.crc ? "on" : "off"));
        cells.emplace_back("ORD", of_peer(std::to_string(stream.initiator_depth)));
        cells.emplace_back("IRD", of_peer(std::to_string(stream.responder_resources)));
    } else {
        cells.emplace_back("PEER-QP", of_peer(qpn_text(qp.peer_qpn)));
        cells.emplace_back("PRIORITY", of_peer(std::to_string(qp.priority)));
    }
    cells.emplace_back("TX-BYTES", std::to_string(qp.counters.tx_bytes));
    cells.emplace_back("RX-BYTES", std::to_string(qp.counters.rx_bytes));
    if (!is_iwarp) cells.emplace_back("RESENT", std::to_string(qp.counters.retransmitted_packets));
    cells.emplace_back("FAILURE", abi::words_for(qp.failure).name);
    return cells;
}

void print_qps(const Sample& sample) {
    std::vector<Row> rows(1);
    for (const abi::QpRecord& qp : sample.qps) {
        rows.emplace_back();
        for (const auto& [heading, cell] : cells_of(qp)) {
            if (&qp == &sample.qps.front()) rows.front().emplace_back(heading);
            rows.back().push_back(cell);
        }
    }
    std::cout << "\nQPs\n";
    print_table(sample.qps.empty() ? std::vector<Row>{{"none"}} : rows, "  ");
}

void print_in_full(const abi::QpRecord& qp) {
    std::vector<Row> rows;
    abi::for_each_property(qp, [&rows](std::string_view name, const auto& value) {
        const bool hexadecimal = name.ends_with("qpn") || name.ends_with("psn");
        rows.push_back(
            {std::string(name), fmt::format(fmt::runtime(hexadecimal ? "{:#08x}" : "{}"), value)});
    });
    std::cout << "\nQP\n";
    print_table(rows, "  ");
    print_counts("Counters", counts_of(qp));
}

void print_link(const Sample& sample, const StatOptions& options) {
    const LinkReport& link = sample.link;
    if (!link.error.empty()) return print_table({{"Link " + link.name + " is " + link.state}});
    print_table({{"Link " + link.name + " (" + link.port_and_transport() + ") is " + link.state}});
    if (options.priorities && !link.is_iwarp()) print_priorities(link.counters);
    if (options.wants_one_qp() && !sample.qps.empty()) {
        print_in_full(sample.qps.front());
    } else if (options.wants_qps()) {
        print_qps(sample);
    }
    if (options.priorities || options.wants_qps()) return;
    print_counts("Counters", link.counters);
    print_counts("Objects", link.objects);
    for (const ClientReport& client : link.clients) print_client(client);
}

}  // namespace

void print_text(const std::vector<Sample>& samples, const StatOptions& options) {
    if (samples.empty()) std::cerr << no_link_advice << '\n';
    for (const Sample& sample : samples) {
        if (&sample != &samples.front()) std::cout << '\n';
        print_link(sample, options);
    }
}

}  // namespace uroce::cli
