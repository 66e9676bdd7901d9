#include "sim/switch/settings.hpp"

#include "common/base/text.hpp"
#include "common/toml_file/units.hpp"

namespace uroce::sim {
namespace {

using namespace std::chrono_literals;
using toml_file::format_bytes;
using toml_file::Value;
using toml_file::Words;

constexpr std::uint64_t most_bytes = 4ULL << 30;
constexpr double least_alpha = 1.0 / 1024, most_alpha = 1024;
// A shorter pause is due again before its frame has left, and its port would send nothing else.
constexpr std::int64_t least_quanta = 4;

Words joined(Words words, const Words& more) {
    words.insert(words.end(), more.begin(), more.end());
    return words;
}

PrioritySet read_priorities(const Value& list) {
    PrioritySet set = 0;
    for (const Value& item : list.items()) {
        set |= only_priority(static_cast<unsigned>(item.integer(0, priority_count - 1)));
    }
    return set;
}

// A table such as {26 = 3}, with keys below `map`'s size.
template <typename Map>
void read_map(const Value& table, Map& map, const std::string& key_is, int least, int most) {
    for (const Value& entry : table.entries()) {
        const std::optional<std::uint64_t> index = whole_number(entry.key());
        if (!index || *index >= map.size()) {
            entry.refuse(toml_file::shortened(entry.key()) + " in " + table.key() + " is not " +
                         key_is + "; give 0 to " + std::to_string(map.size() - 1));
        }
        map[*index] = static_cast<std::uint8_t>(entry.integer(least, most));
    }
}

// `enabled` is a shorter way to give no priorities, or the usual ones.
void read_enabled_priorities(const Value& table, PrioritySet& priorities) {
    const Value* enabled = table.find("enabled");
    if (enabled != nullptr && priorities == 0) priorities = usual_lossless;
    if (const Value* list = table.find("priorities")) priorities = read_priorities(*list);
    if (enabled != nullptr && !enabled->boolean()) priorities = 0;
}

void refuse_both(const Value& table, const std::string& one, const std::string& other) {
    if (table.find(one) == nullptr || table.find(other) == nullptr) return;
    table.at(other).refuse(one + " and " + other + " set the same threshold; remove one");
}

void read_pfc_thresholds(const Value& table, PfcSettings& pfc) {
    refuse_both(table, "xoff", "alpha");
    refuse_both(table, "xon", "xon-offset");
    if (const Value* v = table.find("xoff")) pfc.xoff_bytes = v->bytes(1, most_bytes);
    if (const Value* v = table.find("alpha")) {
        pfc.alpha = v->number(least_alpha, most_alpha);
        pfc.xoff_bytes.reset();
    }
    if (const Value* v = table.find("xon-offset")) pfc.xon_offset_bytes = v->bytes(0, most_bytes);
    if (const Value* v = table.find("xon")) {
        if (!pfc.xoff_bytes) v->refuse("xon needs a fixed xoff; give xoff too, or xon-offset");
        pfc.xon_offset_bytes = *pfc.xoff_bytes - v->bytes(0, *pfc.xoff_bytes);
    }
    if (const Value* v = table.find("headroom")) pfc.headroom_bytes = v->bytes(0, most_bytes);
}

void read_pfc(const Value& table, PfcSettings& pfc) {
    table.allow_only({"enabled", "priorities", "send", "obey", "global", "xoff", "xon", "alpha",
                      "xon-offset", "headroom", "quanta"});
    read_enabled_priorities(table, pfc.priorities);
    if (const Value* v = table.find("send")) pfc.sends = v->boolean();
    if (const Value* v = table.find("obey")) pfc.obeys = v->boolean();
    if (const Value* v = table.find("global")) {
        pfc.global = static_cast<GlobalPause>(v->choice({"off", "obey", "on"}));
    }
    if (pfc.global == GlobalPause::on) {
        if (table.find("priorities") != nullptr && pfc.priorities != 0) {
            table.at("priorities").refuse(R"(a port with global = "on" has no PFC; remove one)");
        }
        pfc.priorities = 0;
    }
    if (const Value* v = table.find("quanta")) {
        pfc.quanta =
            static_cast<std::uint16_t>(v->integer(least_quanta, wire::longest_pause_quanta));
    }
    read_pfc_thresholds(table, pfc);
}

void read_ecn(const Value& table, EcnSettings& ecn) {
    table.allow_only({"enabled", "priorities", "kmin", "kmax", "pmax", "mark-at"});
    read_enabled_priorities(table, ecn.priorities);
    if (const Value* v = table.find("kmin")) ecn.kmin_bytes = v->bytes(0, most_bytes);
    if (const Value* v = table.find("kmax")) ecn.kmax_bytes = v->bytes(0, most_bytes);
    if (const Value* v = table.find("pmax")) ecn.pmax = v->fraction();
    if (const Value* v = table.find("mark-at")) {
        ecn.marks_at_dequeue = v->choice({"enqueue", "dequeue"}) == 1;
    }
    if (ecn.kmin_bytes > ecn.kmax_bytes) {
        table.at(table.find("kmin") != nullptr ? "kmin" : "kmax")
            .refuse("kmin (" + format_bytes(ecn.kmin_bytes) + ") is above kmax (" +
                    format_bytes(ecn.kmax_bytes) + ')');
    }
}

void read_watchdog(const Value& table, WatchdogSettings& watchdog) {
    table.allow_only({"enabled", "detect", "poll", "restore", "action"});
    const Value* enabled = table.find("enabled");
    watchdog.enabled = enabled == nullptr || enabled->boolean();
    if (const Value* v = table.find("detect")) watchdog.detect = v->time(1us, 1h);
    if (const Value* v = table.find("poll")) watchdog.poll = v->time(1us, 1h);
    if (const Value* v = table.find("restore")) watchdog.restore = v->time(1us, 1h);
    if (const Value* v = table.find("action")) watchdog.drops = v->choice({"drop", "forward"}) == 0;
}

void read_queues(const Value& table, PortSettings& port) {
    table.allow_only({"strict", "weights", "lossy-limit", "lossy-alpha"});
    refuse_both(table, "lossy-limit", "lossy-alpha");
    if (const Value* v = table.find("strict")) port.strict = read_priorities(*v);
    if (const Value* v = table.find("weights")) read_map(*v, port.weights, "a priority", 1, 100);
    if (const Value* v = table.find("lossy-limit"))
        port.lossy_limit_bytes = v->bytes(0, most_bytes);
    if (const Value* v = table.find("lossy-alpha")) {
        port.lossy_alpha = v->number(least_alpha, most_alpha);
        port.lossy_limit_bytes.reset();
    }
}

PortSettings read_port_settings(const Value& table, const Words& other_keys,
                                PortSettings settings) {
    table.allow_only(joined({"rate", "cable-delay", "mtu", "trust", "dscp-priority", "dscp-rewrite",
                             "queues", "pfc", "ecn", "watchdog"},
                            other_keys));
    if (const Value* v = table.find("rate")) settings.bits_per_second = v->rate(1e6, 1.6e12);
    if (const Value* v = table.find("cable-delay")) settings.cable_delay = v->time(0ns, 100ms);
    if (const Value* v = table.find("mtu")) {
        settings.mtu = static_cast<std::uint32_t>(v->integer(68, max_switch_mtu));
    }
    if (const Value* v = table.find("trust")) {
        settings.trust = v->choice({"dscp", "pcp"}) == 0 ? Trust::dscp : Trust::vlan_priority;
    }
    if (const Value* v = table.find("dscp-priority")) {
        read_map(*v, settings.priority_of_dscp, "a DSCP", 0, priority_count - 1);
    }
    if (const Value* v = table.find("dscp-rewrite")) {
        read_map(*v, settings.rewritten_dscp, "a DSCP", 0, dscp_count - 1);
    }
    if (const Value* v = table.find("queues")) read_queues(*v, settings);
    if (const Value* v = table.find("pfc")) read_pfc(*v, settings.pfc);
    if (const Value* v = table.find("ecn")) read_ecn(*v, settings.ecn);
    if (const Value* v = table.find("watchdog")) read_watchdog(*v, settings.watchdog);
    return settings;
}

}  // namespace

double EcnSettings::probability(std::uint64_t queue_bytes) const {
    if (queue_bytes <= kmin_bytes) return 0;
    if (queue_bytes > kmax_bytes) return 1;
    return pmax * static_cast<double>(queue_bytes - kmin_bytes) /
           static_cast<double>(kmax_bytes - kmin_bytes);
}

// A round trip, and three frames: the one that crosses the threshold, the one that the pause waits
// behind, and the one that the sender has begun.
std::uint64_t PortSettings::headroom_bytes() const {
    constexpr std::uint64_t reaction_bytes = 400 * 64;
    const double round_trip = 2 * static_cast<double>(cable_delay.count()) * bits_per_second / 8e9;
    const std::uint32_t frame = wire::bytes_on_wire(wire::ethernet_bytes + wire::vlan_bytes + mtu);
    return pfc.headroom_bytes.value_or(static_cast<std::uint64_t>(round_trip) + 3 * frame +
                                       reaction_bytes);
}

void read_keys_for_all_ports(const Value& table, const OtherKeys& others,
                             SwitchSettings& settings) {
    const Words own_keys = joined({"buffer", "port"}, others.of_switch);
    settings.defaults = read_port_settings(table, own_keys, settings.defaults);
    for (PortSettings& port : settings.ports) port = read_port_settings(table, own_keys, port);
    if (const Value* v = table.find("buffer"))
        settings.buffer_bytes = v->bytes(16 << 10, most_bytes);
}

void read_keys_for_each_port(const Value& table, const OtherKeys& others,
                             SwitchSettings& settings) {
    const Value* ports = table.find("port");
    for (std::size_t i = 0; ports != nullptr && i < ports->items().size(); ++i) {
        const Value& entry = ports->items()[i];
        if (i == max_switch_ports) {
            entry.refuse("a switch has at most " + std::to_string(max_switch_ports) + " ports");
        }
        PortSettings port =
            read_port_settings(entry, joined({"name"}, others.of_port), settings.port(i));
        if (const Value* name = entry.find("name")) {
            port.name = name->name();
            for (std::size_t earlier = 0; earlier < i; ++earlier) {
                if (settings.ports[earlier].name != port.name) continue;
                name->refuse("two ports are named " + toml_file::shortened(port.name));
            }
        }
        settings.ports.resize(std::max(settings.ports.size(), i + 1));
        settings.ports[i] = std::move(port);
    }
}

SwitchSettings read_switch_settings(const Value& table, const OtherKeys& others,
                                    SwitchSettings settings) {
    read_keys_for_all_ports(table, others, settings);
    read_keys_for_each_port(table, others, settings);
    return settings;
}

}  // namespace uroce::sim
