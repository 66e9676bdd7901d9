// A plan's [[phase]] tables.
#include <fmt/core.h>

#include <set>

#include "lab/plan/sections.hpp"
#include "lab/procedures/procedure.hpp"

namespace uroce::tester {
namespace {

using namespace std::chrono_literals;
using toml_file::shortened;

constexpr std::array<std::string_view, 3> feature_names{"pfc", "ecn", "watchdog"};
using Features = std::array<bool, 3>;

std::vector<std::string> read_command(const Value& list) {
    if (list.kind() != Value::Kind::list || list.items().empty()) {
        list.refuse(list.key() +
                    R"( is a program and its arguments, as in ["ssh", "switch1", "show pfc"])");
    }
    std::vector<std::string> words{list.items().front().name()};
    for (const Value& word : list.items().subspan(1)) {
        if (word.text().find('\0') != std::string::npos)
            word.refuse("an argument cannot hold a NUL");
        words.push_back(word.text());
    }
    return words;
}

void check_needs(const Value& table, const Test& test, const Features& features,
                 const Phase& phase) {
    const Procedure& procedure = *test.procedure;
    const std::array needs{procedure.pfc, procedure.ecn, procedure.watchdog};
    for (std::size_t i = 0; i < needs.size(); ++i) {
        if (needs[i] == Need::either || features[i] == (needs[i] == Need::on)) continue;
        table.at("procedure")
            .refuse(fmt::format(
                "{} needs the switch's {} {}, so it belongs in a phase whose `features` {} \"{}\"",
                procedure.name, feature_names[i], features[i] ? "off" : "on",
                features[i] ? "leave out" : "include", feature_names[i]));
    }
    const auto lacks = [&](auto Expectations::*expectation) {
        return std::ranges::any_of(
            std::span(test.ports).last(test.rotates ? test.ports.size() : 1),
            [&](unsigned port) { return !(phase.expected[port].*expectation); });
    };
    if (procedure.run == run_ecn_curve && lacks(&Expectations::ecn)) {
        table.at("procedure").refuse("ecn-curve needs ecn = {kmin, kmax, pmax} under [expect]");
    }
    if (procedure.run == run_watchdog && lacks(&Expectations::watchdog)) {
        table.at("procedure")
            .refuse("watchdog needs watchdog = {detect, poll, restore} under [expect]");
    }
}

// FNV-1a, which is the same in every build.
std::string fingerprint_of(const Value& file, const Value& phase) {
    std::set<std::string> parts{phase.canonical()};
    for (const Value& entry : file.entries()) {
        if (entry.key() != "phase") parts.insert(entry.canonical());
    }
    std::uint64_t hash = 0xcbf29ce484222325;
    for (const std::string& part : parts) {
        for (const unsigned char byte : part) hash = (hash ^ byte) * 0x100000001b3;
    }
    return fmt::format("{:016x}", hash);
}

// The plan's, as the phase changes them, and then each port.
std::vector<Expectations> expectations_in(const Value& file, const Value& phase) {
    std::vector<Expectations> all;
    for (const Value& port : file.at("port").items()) {
        Expectations& expected = all.emplace_back();
        for (const Value* table : {&file, &phase, &port}) {
            if (const Value* v = table->find("expect")) read_expectations(*v, expected);
        }
    }
    return all;
}

// As with expectations, what is said of one port outranks what a phase says of all.
sim::SwitchSettings model_in(const Value& file, const Value& phase, const Plan& plan) {
    sim::SwitchSettings model;
    for (const PortFacts& port : plan.setup.ports)
        model.ports.push_back({.bits_per_second = port.bits_per_second});
    std::vector<const Value*> tables{file.find("model"), phase.find("model")};
    std::erase(tables, nullptr);
    for (const Value* table : tables) sim::read_keys_for_all_ports(*table, {}, model);
    for (const Value* table : tables) {
        sim::read_keys_for_each_port(*table, {}, model);
        if (model.ports.size() <= plan.ports.size()) continue;
        table->at("port").items().back().refuse(
            fmt::format("the model has more ports than the plan's {}", plan.ports.size()));
    }
    return model;
}

Phase read_phase(const Value& file, const Value& table, const Plan& plan) {
    table.allow_only({"name", "features", "configure", "counters", "command-timeout", "expect",
                      "model", "test"});
    Phase phase{table.at("name").name(), fingerprint_of(file, table), expectations_in(file, table),
                model_in(file, table, plan)};
    Features features{true, true, false};
    if (const Value* list = table.find("features")) {
        features = {};
        for (const Value& item : list->items())
            features[item.choice({feature_names.begin(), feature_names.end()})] = true;
    }
    if (const Value* v = table.find("configure")) phase.configure = read_command(*v);
    if (const Value* v = table.find("counters")) phase.counters = read_command(*v);
    if (const Value* v = table.find("command-timeout")) phase.command_timeout = v->time(10ms, 1h);
    for (const Value& entry : table.at("test").items()) {
        Test test = read_test(entry, plan);
        check_needs(entry, test, features, phase);
        if (test.name == preflight.name ||
            std::ranges::count(phase.tests, test.name, &Test::name) != 0) {
            entry.refuse("this phase has a test called " + shortened(test.name) +
                         " already; give this one a name");
        }
        phase.tests.push_back(std::move(test));
    }
    if (phase.tests.empty()) table.at("test").refuse("a phase needs at least one test");
    add_checks(phase, features[0] || features[1]);
    return phase;
}

}  // namespace

std::vector<Phase> read_phases(const Value& file, const Plan& plan) {
    const Value& list = file.at("phase");
    std::vector<Phase> phases;
    for (const Value& table : list.items()) {
        Phase phase = read_phase(file, table, plan);
        if (std::ranges::count(phases, phase.name, &Phase::name) != 0) {
            table.at("name").refuse("two phases are called " + shortened(phase.name));
        }
        phases.push_back(std::move(phase));
    }
    if (phases.empty()) list.refuse("a plan needs at least one phase");
    return phases;
}

}  // namespace uroce::tester
