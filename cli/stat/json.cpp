#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/stat/formats.hpp"

namespace uroce::cli {
namespace {

using Json = nlohmann::json;

constexpr int indent = 2;

Json describe(const abi::QpRecord& qp) {
    Json json{{"counters", counts_of(qp)}};
    abi::for_each_property(qp, [&](const char* name, const auto& value) { json[name] = value; });
    return json;
}

Json describe(const Sample& sample, const StatOptions& options) {
    Json json = Json::parse(sample.link.json);
    if (!sample.link.error.empty()) return json;
    if (options.priorities) {
        for (const auto& [priority, counts] : by_priority(sample.link.counters))
            json["priorities"][priority] = {{"priority", priority}, {"counters", counts}};
    }
    if (options.wants_qps()) {
        Json& qps = json["qps"] = Json::array();
        for (const abi::QpRecord& qp : sample.qps) qps.push_back(describe(qp));
    }
    return json;
}

Json describe(const Interval& interval, const StatOptions& options) {
    Json json = describe(interval.end, options);
    json["time"] = std::chrono::duration<double>(interval.time.time_since_epoch()).count();
    if (!interval.end.link.error.empty()) return json;
    json.erase("clients");
    json["interval_seconds"] = interval.seconds;
    json["restarted"] = interval.restarted;
    json["rates"] = interval.rates;
    if (options.priorities) {
        for (const auto& [priority, rates] : by_priority(interval.rates))
            json["priorities"][priority]["rates"] = rates;
    }
    for (std::size_t i = 0; i < interval.qp_rates.size(); ++i)
        json["qps"][i]["rates"] = interval.qp_rates[i];
    return json;
}

}  // namespace

void print_json(const std::vector<Sample>& samples, const StatOptions& options) {
    Json links = Json::array();
    for (const Sample& sample : samples) links.push_back(describe(sample, options));
    std::cout << (options.name ? links.front() : links).dump(indent) << '\n';
}

void print_json_summaries(const std::vector<Sample>& samples) {
    Json links = Json::array();
    for (const Sample& sample : samples) {
        Json& link = links.emplace_back(Json::parse(sample.link.json));
        for (const char* detail :
             {"started_at", "uptime_seconds", "counters", "objects", "clients"})
            link.erase(detail);
    }
    std::cout << links.dump(indent) << '\n';
}

void print_json_lines(const std::vector<Interval>& intervals, const StatOptions& options) {
    for (const Interval& interval : intervals)
        std::cout << describe(interval, options).dump() << '\n';
}

}  // namespace uroce::cli
