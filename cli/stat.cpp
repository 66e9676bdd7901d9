#include <iostream>
#include <sstream>

#include "cli/commands.hpp"
#include "cli/link_report.hpp"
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
    std::ostringstream address;
    address << "0x" << std::hex << region.address;
    return {address.str(), std::to_string(region.length), std::to_string(region.mapped_bytes),
            region.copy_reason};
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

}  // namespace

int stat(const std::string& name, bool json) {
    const std::optional<LinkReport> report = report_of(Link::open(name));
    if (!report) throw unknown_link(name);
    if (json) {
        std::cout << full_json(*report) << '\n';
        return 0;
    }
    print_table({{"Link " + name + " (" + report->port + ") is " + report->state}});
    print_counts("Counters", report->counters);
    print_counts("Objects", report->objects);
    for (const ClientReport& client : report->clients) print_client(client);
    return 0;
}

}  // namespace uroce::cli
