// What a link says about itself. The JSON library is slow to compile, and stays out of this header.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/link/connection.hpp"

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
    bool is_iwarp() const { return transport == name_of(abi::TransportKind::iwarp); }
    // As in "loopback" or "iWARP on netdev eth1".
    std::string port_and_transport() const { return is_iwarp() ? "iWARP on " + port : port; }

    std::string name;
    int pid = 0;
    std::string state;
    std::string transport;
    std::string crc;  // only under iWARP
    std::string port;
    std::string driver;
    std::vector<std::string> notes;
    std::vector<std::string> addresses;
    std::uint32_t mtu = 0;
    std::uint32_t path_mtu = 0;
    std::string recovery;
    std::vector<unsigned> cores;
    double started_at = 0;  // in seconds since 1970; it tells a link from its successor
    double uptime_seconds = 0;
    Counts counters;
    Counts objects;
    std::vector<ClientReport> clients;
    std::string json;   // all of it, with whatever the fields above leave out
    std::string error;  // why there is no more than a name, a state and perhaps a pid
};

// Nothing, if the link has gone.
std::optional<LinkReport> report_of(const LinkConnection& link,
                                    const abi::ReportLink& request = {});

// For a link that is `unresponsive` or `absent`.
LinkReport report_without_link(const std::string& name, int pid, const std::string& state,
                               const std::string& error);

}  // namespace uroce::cli
