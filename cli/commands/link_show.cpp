#include <fmt/format.h>

#include <iostream>

#include "cli/commands/commands.hpp"
#include "cli/stat/formats.hpp"
#include "cli/table.hpp"

namespace uroce::cli {
namespace {

Row row_of(const LinkReport& link) {
    Row row{link.name, link.state, std::to_string(link.pid)};
    if (link.port.empty()) return row;
    row.insert(row.end(),
               {std::to_string(link.mtu), link.is_iwarp() ? "-" : std::to_string(link.path_mtu),
                link.cores.empty() ? "-" : fmt::to_string(fmt::join(link.cores, ",")),
                link.port_and_transport(), comma_separated(link.addresses)});
    return row;
}

}  // namespace

int link_show(bool json) {
    const std::vector<Sample> samples = take_samples({.omit_clients = true});
    if (json) {
        print_json_summaries(samples);
    } else if (samples.empty()) {
        std::cerr << no_link_advice << '\n';
    } else {
        std::vector<Row> rows{
            {"NAME", "STATE", "PID", "MTU", "PATH-MTU", "CORES", "PORT", "ADDRESSES"}};
        for (const Sample& sample : samples) rows.push_back(row_of(sample.link));
        print_table(rows);
    }
    return 0;
}

}  // namespace uroce::cli
