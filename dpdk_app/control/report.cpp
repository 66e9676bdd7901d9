#include "dpdk_app/control/report.hpp"

#include <nlohmann/json.hpp>

#include "common/os/clock.hpp"
#include "dpdk_app/clients/client.hpp"
#include "dpdk_app/cm/service.hpp"
#include "dpdk_app/link.hpp"
#include "dpdk_app/management/mad_service.hpp"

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

Reporter::Reporter(Link& link, std::function<std::vector<Client*>()> clients)
    : link_(link), clients_(std::move(clients)), started_(monotonic_now()) {}

NamedCounters Reporter::counters() const {
    return link_.counters().counters;
}

NamedCounters Reporter::objects() const {
    const std::vector<Client*> all = clients();
    CmService& cm = link_.cm();
    NamedCounters counts{{"clients", all.size()},
                         {"pds", count<PdObject>(all)},
                         {"qps", count<QpObject>(all)},
                         {"cqs", count<CqObject>(all)},
                         {"srqs", count<SrqObject>(all)},
                         {"regions", count<RegionObject>(all)},
                         {"windows", count<WindowObject>(all)},
                         {"cm_ids", cm.ids().id_count()},
                         {"cm_listeners", cm.ids().listener_count()},
                         {"cm_connections", cm.connection_count()}};
    if (const MadService* mad = link_.mad()) {
        counts.emplace_back("mad_agents", mad->agents().size());
        counts.emplace_back("mad_servers", mad->agents().server_count());
    }
    return counts;
}

std::string Reporter::json(const std::vector<Client*>& described) const {
    using Seconds = std::chrono::duration<double>;
    const LinkSettings& settings = link_.settings();
    const abi::LinkInfo info = link_.describe();
    const Link::Reading reading = link_.counters();
    Json json{{"name", settings.name},
              {"pid", ::getpid()},
              {"state", link_.is_up() ? "up" : "down"},
              {"transport", abi::name_of(settings.transport)},
              {"port", describe_port(settings)},
              {"driver", link_.driver()},
              {"notes", link_.notes()},
              {"addresses", Json::array()},
              {"mac", to_string(info.mac)},
              {"mtu", info.mtu_bytes},
              {"path_mtu", info.max_path_mtu_bytes},
              {"recovery", info.is_iwarp() ? "tcp" : abi::name_of(settings.recovery)},
              {"cores", settings.cores},
              {"started_at", Seconds(started_at_.time_since_epoch()).count()},
              {"uptime_seconds", Seconds(reading.read_at - started_).count()},
              {"clients", Json::array()}};
    if (info.is_iwarp()) json["crc"] = settings.crc ? "on" : "off";
    for (const LinkAddress& address : info.gid_table()) {
        if (address.gid != Gid{}) json["addresses"].push_back(to_string(address));
    }
    for (const Gid& gateway : settings.gateways) json["gateways"].push_back(to_string(gateway));
    if (settings.vlan != 0) json["vlan"] = settings.vlan;
    for (const auto& [name, value] : reading.counters) json["counters"][name] = value;
    for (const auto& [name, value] : objects()) json["objects"][name] = value;
    for (const Client* client : described) json["clients"].push_back(describe(*client));
    // A path need not be UTF-8.
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace uroce
