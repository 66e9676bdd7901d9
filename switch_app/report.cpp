#include "switch_app/report.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "common/toml_file/units.hpp"

namespace uroce::switch_app {
namespace {

using Json = nlohmann::ordered_json;
using toml_file::format_bytes;

std::string list_of(PrioritySet priorities) {
    std::string list;
    for (unsigned priority = 0; priority < priority_count; ++priority) {
        if (contains(priorities, priority)) list += fmt::format(",{}", priority);
    }
    return list.empty() ? "off" : list.substr(1);
}

std::string describe(const sim::PortSettings& port, const PortSpec& device) {
    const std::string pfc =
        port.pfc.global == sim::GlobalPause::on ? "global" : list_of(port.pfc.priorities);
    std::string text = fmt::format("port {}: {}, {}, MTU {}\n  PFC {}", port.name, device.argument,
                                   toml_file::format_rate(port.bits_per_second), port.mtu, pfc);
    if (pfc != "off") {
        text +=
            fmt::format(", xoff {}, headroom {}",
                        port.pfc.xoff_bytes ? format_bytes(*port.pfc.xoff_bytes)
                                            : fmt::format("{} of the free buffer", port.pfc.alpha),
                        format_bytes(port.headroom_bytes()));
    }
    text += "; ECN " + list_of(port.ecn.priorities);
    if (port.ecn.priorities != 0) {
        text += fmt::format(", {} to {}, {:g}%", format_bytes(port.ecn.kmin_bytes),
                            format_bytes(port.ecn.kmax_bytes), 100 * port.ecn.pmax);
    }
    return text + fmt::format("; watchdog {}\n  its link needs --speed {:.0f} --pfc {}\n",
                              port.watchdog.enabled ? "on" : "off", port.bits_per_second / 1e6,
                              pfc);
}

#define UROCE_ADD_COUNTER(name) json[#name] = counters.name;

Json json_of(const sim::PriorityCounters& counters) {
    Json json;
    UROCE_SWITCH_PRIORITY_COUNTERS(UROCE_ADD_COUNTER)
    return json;
}

// The counters that belong to no priority.
Json port_counters(RealTimeSwitch& running, unsigned port) {
    const sim::PortCounters& counters = running.model().counters(port);
    Json json;
    UROCE_SWITCH_PORT_COUNTERS(UROCE_ADD_COUNTER)
    for (const auto& [name, value] : running.device_counters(port)) json[name] = value;
    return json;
}

#undef UROCE_ADD_COUNTER

// "name 12, name 34", of those that are not 0.
std::string nonzero(const Json& counters, std::initializer_list<std::string_view> prefixes) {
    std::string text;
    for (auto counter = counters.begin(); counter != counters.end(); ++counter) {
        const auto matches = [&](std::string_view prefix) {
            return counter.key().starts_with(prefix);
        };
        if (*counter == 0 || std::ranges::none_of(prefixes, matches)) continue;
        text += fmt::format("{}{} {}", text.empty() ? "" : ", ", counter.key(), counter->dump());
    }
    return text;
}

}  // namespace

std::string describe_ports(const SwitchOptions& options) {
    std::string text = "buffer " + format_bytes(options.settings.buffer_bytes) + '\n';
    for (std::size_t i = 0; i < options.attachments.size(); ++i) {
        text += describe(options.settings.port(i), options.attachments[i].device);
    }
    return text;
}

std::string counters_as_table(RealTimeSwitch& running) {
    const sim::Switch& model = running.model();
    std::size_t name_width = 4;
    for (const sim::PortSettings& port : model.settings().ports) {
        name_width = std::max(name_width, port.name.size());
    }
    std::string table, notes;
    const auto add_row = [&](const std::string& name, const auto&... cells) {
        table += fmt::format("{:{}}", name, name_width);
        table +=
            fmt::format("  {:5} {:>4} {:>11} {:>11} {:>9} {:>9} {:>9} {:>9} {:>11}\n", cells...);
    };
    const auto add_note = [&](const std::string& place, const std::string& note) {
        if (!note.empty()) notes += fmt::format("port {}: {}\n", place, note);
    };
    add_row("PORT", "STATE", "PRIO", "RX FRAMES", "TX FRAMES", "MARKED", "RX PAUSE", "TX PAUSE",
            "DROPPED", "PEAK QUEUE");
    for (unsigned port = 0; port < model.port_count(); ++port) {
        const std::string& name = model.settings().port(port).name;
        for (unsigned priority = 0; priority < priority_count; ++priority) {
            const sim::PriorityCounters& c = model.counters(port).priorities[priority];
            if (priority != 0 && c == sim::PriorityCounters{}) continue;
            add_row(name, model.is_up(port) ? "up" : "down", priority, c.rx_frames, c.tx_frames,
                    c.ecn_marked, c.rx_pause, c.tx_pause, c.drops(),
                    format_bytes(c.peak_queue_bytes));
            add_note(fmt::format("{}, priority {}", name, priority),
                     nonzero(json_of(c), {"drop_", "watchdog_"}));
        }
        add_note(name, nonzero(port_counters(running, port), {""}));
    }
    return table + notes + "the clock has lost " + toml_file::format_time(running.lost_time()) +
           '\n';
}

std::string counters_as_json(RealTimeSwitch& running) {
    const sim::Switch& model = running.model();
    Json report{{"lost_time_ns", running.lost_time().count()},
                {"free_buffer_bytes", model.free_bytes()}};
    for (unsigned port = 0; port < model.port_count(); ++port) {
        Json entry{{"name", model.settings().port(port).name},
                   {"state", model.is_up(port) ? "up" : "down"},
                   {"counters", port_counters(running, port)}};
        for (const sim::PriorityCounters& counters : model.counters(port).priorities) {
            entry["priorities"].push_back(json_of(counters));
        }
        report["ports"].push_back(std::move(entry));
    }
    return report.dump() + '\n';
}

}  // namespace uroce::switch_app
