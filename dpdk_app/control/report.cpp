#include "dpdk_app/control/report.hpp"

#include <nlohmann/json.hpp>

#include "common/os/clock.hpp"
#include "dpdk_app/clients/client.hpp"
#include "dpdk_app/link.hpp"
#include "roce_engine/management/agents.hpp"
#include "roce_engine/management/manager.hpp"

namespace uroce {
namespace {

using Json = nlohmann::ordered_json;

const char* explain(abi::CopyReason reason) {
    using enum abi::CopyReason;
    switch (reason) {
        case none:
            return "";
        case forced:
            return "UROCE_MEMORY=copy is set";
        case private_memory:
            return "it is private to the program";
        case on_disk:
            return "it is a shared file on disk";
        case no_descriptor:
            return "it is shared, but its file cannot be opened";
        case no_proc:
            return "the program cannot read its mappings in /proc";
        case on_demand:
            return "it is paged on demand";
        case out_of_resources:
            return "descriptors, mappings or memory ran out";
    }
    return "";
}

std::string describe_port(const LinkSettings& settings) {
    if (settings.port.kind == PortKind::loopback) return "loopback";
    return name_of(settings.port.kind) + (" " + settings.port.argument);
}

const char* explain(const RegionObject& object) {
    if (!object.region.revoked.empty())
        return "the program has unmapped some of it, which is revoked";
    if (!std::ranges::all_of(object.region.spans, &Span::intact)) return "its file was truncated";
    return explain(object.copy_reason);
}

Json describe(const RegionObject& object) {
    std::uint64_t mapped = 0;
    for (const Span& span : object.region.spans) mapped += span.intact() ? span.length : 0;
    return {{"address", object.region.address},
            {"length", object.region.grant.length},
            {"mapped_bytes", mapped},
            {"copy_reason", explain(object)}};
}

Json describe(const Client& client) {
    Json regions = Json::array();
    for (const RegionObject* region : client.all<RegionObject>())
        regions.push_back(describe(*region));
    return {{"pid", client.pid()},
            {"qps", client.all<QpObject>().size()},
            {"ring_pages", client.has_huge_rings() ? "huge" : "ordinary"},
            {"regions", std::move(regions)}};
}

template <typename T>
std::size_t count(const std::vector<Client*>& clients) {
    std::size_t total = 0;
    for (const Client* client : clients) total += client->all<T>().size();
    return total;
}

}  // namespace

Reporter::Reporter(Link& link, const cm::Manager& cm, const mad::Agents& agents,
                   std::function<std::vector<Client*>()> clients)
    : link_(link),
      cm_(cm),
      agents_(agents),
      clients_(std::move(clients)),
      started_(monotonic_now()) {}

Reporter::Reading Reporter::counters() const {
    const Dataplane::Totals totals = link_.dataplane().counters();
    const Time now = monotonic_now();
    NamedCounters all = totals.engines.named();
    const auto add = [&all](const auto& more) { all.insert(all.end(), more.begin(), more.end()); };
    add(cm_.counters().named());
    add(agents_.counters().named());
    add(link_.device().counters());
    add(totals.instruments);
    all.emplace_back("cm_inbox_overflows", link_.management_inbox().overflows());
    return {std::move(all), now - started_};
}

NamedCounters Reporter::objects() const {
    const std::vector<Client*> all = clients();
    return {{"clients", all.size()},
            {"pds", count<PdObject>(all)},
            {"qps", count<QpObject>(all)},
            {"cqs", count<CqObject>(all)},
            {"srqs", count<SrqObject>(all)},
            {"regions", count<RegionObject>(all)},
            {"windows", count<WindowObject>(all)},
            {"cm_ids", cm_.id_count()},
            {"cm_listeners", cm_.listener_count()},
            {"cm_connections", cm_.connection_count()},
            {"mad_agents", agents_.size()},
            {"mad_servers", agents_.server_count()}};
}

std::string Reporter::json(const std::vector<Client*>& described) const {
    using Seconds = std::chrono::duration<double>;
    const LinkSettings& settings = link_.settings();
    const EngineConfig& config = link_.dataplane().config();
    const Reading reading = counters();
    Json json{{"name", settings.name},
              {"pid", ::getpid()},
              {"state", link_.is_up() ? "up" : "down"},
              {"port", describe_port(settings)},
              {"driver", link_.device().driver()},
              {"notes", link_.device().notes()},
              {"addresses", Json::array()},
              {"mac", to_string(config.mac)},
              {"mtu", link_.device().mtu()},
              {"path_mtu", config.max_path_mtu},
              {"recovery", abi::name_of(config.recovery)},
              {"cores", settings.cores},
              {"started_at", Seconds(started_at_.time_since_epoch()).count()},
              {"uptime_seconds", Seconds(reading.uptime).count()},
              {"clients", Json::array()}};
    for (const LinkAddress& address : config.addresses) {
        if (address.gid != Gid{}) json["addresses"].push_back(to_string(address));
    }
    for (const Gid& gateway : config.gateways) json["gateways"].push_back(to_string(gateway));
    if (config.vlan != 0) json["vlan"] = config.vlan;
    for (const auto& [name, value] : reading.counters) json["counters"][name] = value;
    for (const auto& [name, value] : objects()) json["objects"][name] = value;
    for (const Client* client : described) json["clients"].push_back(describe(*client));
    // A path need not be UTF-8.
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace uroce
