#include "cli/link/report.hpp"

#include <nlohmann/json.hpp>

namespace uroce::cli {

using Json = nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RegionReport, address, length, mapped_bytes, copy_reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ClientReport, pid, qps, ring_pages, regions)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LinkReport, name, pid, state, transport, port, driver, notes,
                                   addresses, mtu, path_mtu, recovery, cores, started_at,
                                   uptime_seconds, counters, objects, clients)

LinkReport report_without_link(const std::string& name, int pid, const std::string& state,
                               const std::string& error) {
    const Json json{{"name", name}, {"pid", pid}, {"state", state}, {"error", error}};
    return {.name = name,
            .pid = pid,
            .state = state,
            .json = json.dump(-1, ' ', false, Json::error_handler_t::replace),
            .error = error};
}

std::optional<LinkReport> report_of(const LinkConnection& link, const abi::ReportLink& request) {
    const auto answer =
        link.ask(request, {},
                 request.omit_clients != 0 ? abi::link_patience : LinkConnection::long_patience);
    if (!answer) return std::nullopt;
    try {
        Json source = Json::parse(link.read_attachment(answer->fds));
        source["pid"] = link.pid();  // the link knows only its number in its own PID namespace
        auto report = source.get<LinkReport>();
        report.crc = source.value("crc", "");
        report.json = source.dump();
        return report;
    } catch (const Json::exception& error) {
        throw Failure("cannot read the report of link " + link.name() + " (" + error.what() +
                      "); restart it with this version of uroce");
    }
}

}  // namespace uroce::cli
