#include <fmt/core.h>

#include <filesystem>

#include "lab/plan/sections.hpp"

namespace uroce::tester {
namespace {

using namespace std::chrono_literals;

TrafficClass read_traffic_class(const Value& table) {
    table.allow_only({"dscp", "priority"});
    return {static_cast<std::uint8_t>(table.at("dscp").integer(0, dscp_count - 1)),
            static_cast<std::uint8_t>(table.at("priority").integer(0, priority_count - 1))};
}

void check_lossless_is_apart(const Value& table, TrafficClass lossless, const Setup& setup) {
    for (const TrafficClass& other : {setup.lossy, setup.cnp}) {
        if (other.dscp != lossless.dscp && other.priority != lossless.priority) continue;
        table.refuse("lossless traffic needs a DSCP and a priority of its own");
    }
}

void read_traffic(const Value& table, Setup& setup) {
    table.allow_only({"lossless", "lossy", "cnp", "path-mtu"});
    if (const Value* v = table.find("lossy")) setup.lossy = read_traffic_class(*v);
    if (const Value* v = table.find("cnp")) setup.cnp = read_traffic_class(*v);
    if (const Value* v = table.find("lossless")) setup.lossless = read_lossless(*v, setup);
    if (const Value* v = table.find("path-mtu")) {
        setup.payload_bytes = wire::min_path_mtu
                              << v->choice({"256", "512", "1024", "2048", "4096"});
    }
    check_lossless_is_apart(table, setup.lossless.front(), setup);
}

void read_dcqcn(const Value& table, DcqcnProfile& profile) {
    if (const Value* v = table.find("profile")) {
        profile = DcqcnProfile::named(v->choice({"connectx", "paper"}) == 0 ? "connectx" : "paper")
                      .value_or(profile);
    }
    for (const Value& entry : table.entries()) {
        if (entry.key() == "profile") continue;
        if (const auto mistake = profile.set(entry.key(), entry.integer(0, 1LL << 32))) {
            entry.refuse(toml_file::shortened(entry.key()) + ' ' + *mistake);
        }
    }
}

void read_tester(const Value& table, Setup& setup) {
    table.allow_only({"attempts", "least-load", "patience"});
    if (const Value* v = table.find("attempts"))
        setup.attempts = static_cast<unsigned>(v->integer(1, 100));
    if (const Value* v = table.find("least-load")) setup.least_load = v->fraction();
    if (const Value* v = table.find("patience")) setup.timing.patience = v->time(100ms, 1min);
}

Timing timing_for(const Plan& plan) {
    const double slowest =
        std::ranges::min(plan.setup.ports, {}, &PortFacts::bits_per_second).bits_per_second;
    const Time frames = 4 * time_for(wire::max_frame_bytes, slowest);
    if (plan.is_virtual()) return {10us + frames, std::max<Time>(100ms, 200 * frames), 2s};
    return {1ms + frames, std::max<Time>(1s, 200 * frames), 10s, 250ms, 2s};
}

void read_wide_settings(const Value& file, Plan& plan) {
    Setup& setup = plan.setup;
    plan.bits_per_second = read_rate(file.at("rate"));
    setup.ipv6 = !is_ipv4(plan.ports.front().address.gid);
    for (const PlannedPort& port : plan.ports) {
        setup.ports.push_back({port.name, port.bits_per_second.value_or(plan.bits_per_second)});
        setup.tagged |= port.vlan != 0;
    }
    setup.timing = timing_for(plan);
    // In virtual time a second attempt would meet the same tester.
    if (plan.is_virtual()) setup.attempts = 1;
    if (const Value* v = file.find("traffic")) read_traffic(*v, setup);
    if (const Value* v = file.find("dcqcn")) read_dcqcn(*v, setup.dcqcn);
    if (const Value* v = file.find("tester")) read_tester(*v, setup);
}

}  // namespace

double read_rate(const Value& value) {
    return value.rate(10e6, 1.6e12);
}

std::vector<TrafficClass> read_lossless(const Value& list, const Setup& setup) {
    std::vector<TrafficClass> classes;
    for (const Value& table : list.items()) {
        const TrafficClass lossless = read_traffic_class(table);
        if (lossless.dscp == 0) {
            table.at("dscp").refuse(
                "DSCP 0 is for traffic with no class; give lossless traffic 1 to 63");
        }
        if (std::ranges::count(classes, lossless.dscp, &TrafficClass::dscp) != 0)
            table.refuse(fmt::format("DSCP {} is listed twice", lossless.dscp));
        check_lossless_is_apart(table, lossless, setup);
        classes.push_back(lossless);
    }
    if (classes.empty()) list.refuse("lossless needs at least one class");
    return classes;
}

TesterPortSettings Plan::settings_of(unsigned port) const {
    const PlannedPort& own = ports[port];
    TesterPortSettings settings{.mac = mac_derived_from(own.address.gid),
                                .address = own.address,
                                .gateway = own.gateway,
                                .vlan = own.vlan,
                                .link_bits_per_second = setup.rate(port)};
    for (const PlannedPort& peer : ports) settings.peers.push_back(peer.address.gid);
    return settings;
}

Plan read_plan(std::string_view text, const std::string& path, bool rehearse) {
    const Value file =
        toml_file::parse(text, path, {.when_empty = "start from a plan in config/lab"});
    file.allow_only({"name", "rate", "seed", "calibration", "traffic", "expect", "dcqcn", "tester",
                     "model", "port", "phase"});
    Plan plan{.path = path, .name = std::filesystem::path(path).stem()};
    if (const Value* v = file.find("name")) plan.name = v->name();
    if (const Value* v = file.find("seed"))
        plan.seed = v->integer(0, std::numeric_limits<std::int64_t>::max());
    if (const Value* v = file.find("calibration")) {
        plan.calibration_path = v->path();
        plan.calibration_origin = v->origin();
    }
    plan.ports = read_ports(file.at("port"));
    rehearse = rehearse && !plan.is_virtual();
    for (PlannedPort& port : plan.ports) {
        if (!rehearse) break;
        // The model does not route, so every port is a neighbour of every other.
        port = {.name = port.name,
                .origin = port.origin,
                .address = port.address,
                .vlan = plan.ports.front().vlan,
                .bits_per_second = port.bits_per_second};
    }
    read_wide_settings(file, plan);

    plan.phases = read_phases(file, plan);
    for (Phase& phase : plan.phases) {
        if (rehearse) phase.configure = phase.counters = {};
    }
    return plan;
}

}  // namespace uroce::tester
