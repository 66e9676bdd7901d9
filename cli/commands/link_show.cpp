#include <iostream>

#include "cli/commands/commands.hpp"
#include "cli/link/report.hpp"
#include "cli/table.hpp"

namespace uroce::cli {
namespace {

Row row_of(const LinkReport& link) {
    Row row{link.name, link.state, std::to_string(link.pid)};
    if (link.port.empty()) return row;
    row.insert(row.end(), {std::to_string(link.mtu), std::to_string(link.path_mtu),
                           link.cores.empty() ? "-" : comma_separated(link.cores), link.port,
                           comma_separated(link.addresses)});
    return row;
}

}  // namespace

int link_show(bool json) {
    const std::vector<LinkReport> links = all_reports();
    if (json) {
        std::cout << summary_json(links) << '\n';
    } else if (links.empty()) {
        std::cerr << no_link_advice << '\n';
    } else {
        std::vector<Row> rows{
            {"NAME", "STATE", "PID", "MTU", "PATH-MTU", "CORES", "PORT", "ADDRESSES"}};
        for (const LinkReport& link : links) rows.push_back(row_of(link));
        print_table(rows);
    }
    return 0;
}

}  // namespace uroce::cli
