// What a link says about itself. Only link_report.cpp includes the JSON library, which is slow to
// compile.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/link.hpp"

namespace uroce::cli {

struct RegionReport {
    std::uint64_t address = 0;
    std::uint64_t length = 0;
    std::uint64_t mapped_bytes = 0;
    std::string copy_reason;
};

struct ClientReport {
    int pid = 0;
    std::uint64_t qps = 0;
    std::string ring_pages;
    std::vector<RegionReport> regions;
};

using Counts = std::map<std::string, std::uint64_t>;

struct LinkReport {
    std::string name;
    int pid = 0;
    std::string state;
    std::string port;
    std::string driver;
    std::vector<std::string> addresses;
    std::uint32_t mtu = 0;
    std::uint32_t path_mtu = 0;
    std::vector<std::string> cores;
    Counts counters;
    Counts objects;
    std::vector<ClientReport> clients;
    std::string json;  // all of it, with whatever the fields above leave out
};

// Nothing, if the link has gone.
std::optional<LinkReport> report_of(const Link& link);

// One for each running link. A link that gives no report has the state "unresponsive".
std::vector<LinkReport> all_reports();

std::string full_json(const LinkReport& report);
// An array, without the counters, objects and clients.
std::string summary_json(const std::vector<LinkReport>& reports);

}  // namespace uroce::cli
