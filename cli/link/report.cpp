#include "cli/link/report.hpp"

#include <nlohmann/json.hpp>

namespace uroce::cli {
namespace {

using Json = nlohmann::json;

constexpr int json_indent = 2;

std::string as_text(const Json& value) {
    return value.is_string() ? value.get<std::string>() : value.dump();
}

std::vector<std::string> texts_in(const Json& list) {
    std::vector<std::string> texts;
    for (const Json& value : list) texts.push_back(as_text(value));
    return texts;
}

ClientReport parse_client(const Json& source) {
    ClientReport client{source.at("pid"), source.at("qps"), as_text(source.at("ring_pages"))};
    for (const Json& region : source.at("regions")) {
        client.regions.push_back({region.at("address"), region.at("length"),
                                  region.at("mapped_bytes"), region.at("copy_reason")});
    }
    return client;
}

LinkReport parse_report(const std::string& text) {
    const Json source = Json::parse(text);
    LinkReport report{.name = source.at("name"),
                      .pid = source.at("pid"),
                      .state = source.at("state"),
                      .port = source.at("port"),
                      .driver = source.value("driver", ""),
                      .addresses = texts_in(source.at("addresses")),
                      .mtu = source.at("mtu"),
                      .path_mtu = source.at("path_mtu"),
                      .cores = texts_in(source.at("cores")),
                      .started_at = source.at("started_at"),
                      .uptime_seconds = source.at("uptime_seconds"),
                      .counters = source.at("counters").get<Counts>(),
                      .objects = source.at("objects").get<Counts>(),
                      .json = text};
    for (const Json& client : source.at("clients")) report.clients.push_back(parse_client(client));
    return report;
}

}  // namespace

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
    const std::optional<std::string> text = link.report(request);
    if (!text) return std::nullopt;
    try {
        // The link knows only its number in its own PID namespace.
        Json source = Json::parse(*text);
        source["pid"] = link.pid();
        return parse_report(source.dump());
    } catch (const Json::exception& error) {
        throw Failure("cannot read the report of link " + link.name() + " (" + error.what() +
                      "); restart it with this version of uroce");
    }
}

std::vector<LinkReport> all_reports() {
    std::vector<LinkReport> reports;
    for (const LinkConnection& link : LinkConnection::all()) {
        try {
            if (auto report = report_of(link, {.omit_clients = 1}))
                reports.push_back(std::move(*report));
        } catch (const Failure& failure) {
            reports.push_back(
                report_without_link(link.name(), link.pid(), "unresponsive", failure.what()));
        }
    }
    return reports;
}

std::string summary_json(const std::vector<LinkReport>& reports) {
    Json summaries = Json::array();
    for (const LinkReport& report : reports) {
        Json& summary = summaries.emplace_back(Json::parse(report.json));
        for (const char* detail :
             {"started_at", "uptime_seconds", "counters", "objects", "clients"})
            summary.erase(detail);
    }
    return summaries.dump(json_indent);
}

}  // namespace uroce::cli
