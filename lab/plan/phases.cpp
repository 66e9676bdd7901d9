// A plan's [[phase]] tables, and their tests.
#include <fmt/core.h>

#include "lab/plan/sections.hpp"
#include "lab/procedures/procedure.hpp"

namespace uroce::tester {
namespace {

using namespace std::chrono_literals;
using toml_file::shortened;
using toml_file::Words;

constexpr std::array<std::string_view, 3> feature_names{"pfc", "ecn", "watchdog"};
using Features = std::array<bool, 3>;

// In virtual time, by default a test lasts as long as the link takes for this many frames.
constexpr std::uint64_t usual_frames = 20'000;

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

const Procedure& read_procedure(const Value& value) {
    Words names;
    for (const Procedure& procedure : procedures()) names.push_back(procedure.name);
    const std::size_t index = toml_file::nearest(value.name(), names);
    if (names[index] != value.name()) {
        value.refuse(fmt::format("there is no procedure {}; the nearest is {}",
                                 shortened(value.name()), names[index]));
    }
    return procedures()[index];
}

unsigned read_port_name(const Value& value, const Plan& plan) {
    Words names;
    for (const PlannedPort& port : plan.ports) names.push_back(port.name);
    const auto found = std::ranges::find(names, value.name());
    if (found == names.end()) {
        value.refuse(fmt::format("there is no port {}; the nearest is {}", shortened(value.name()),
                                 shortened(names[toml_file::nearest(value.name(), names)])));
    }
    return static_cast<unsigned>(found - names.begin());
}

// By default the last port that is not a sender receives, and the first ones send.
void read_roles(const Value& table, const Plan& plan, Test& test) {
    const Procedure& procedure = *test.procedure;
    const Value* senders = table.find("senders");
    const auto sends = [&](unsigned port) { return std::ranges::count(test.senders, port) != 0; };
    for (const Value& name : senders != nullptr ? senders->items() : std::span<const Value>()) {
        const unsigned port = read_port_name(name, plan);
        if (sends(port)) name.refuse("port " + shortened(name.name()) + " is named twice");
        test.senders.push_back(port);
    }
    test.receiver = static_cast<unsigned>(plan.ports.size() - 1);
    while (test.receiver != 0 && sends(test.receiver)) --test.receiver;
    if (const Value* v = table.find("receiver")) test.receiver = read_port_name(*v, plan);
    if (sends(test.receiver)) senders->refuse("the receiver cannot be a sender too");

    const std::size_t most = procedure.takes_more_senders ? max_ports : procedure.least_senders;
    for (unsigned port = 0; senders == nullptr && port < plan.ports.size(); ++port) {
        if (port != test.receiver && test.senders.size() < most) test.senders.push_back(port);
    }
    if (test.senders.size() >= procedure.least_senders && test.senders.size() <= most) return;
    (senders != nullptr ? *senders : table)
        .refuse(fmt::format("{} needs a receiver and {}{} other port{}; it has {}", procedure.name,
                            procedure.takes_more_senders ? "at least " : "",
                            procedure.least_senders, procedure.least_senders == 1 ? "" : "s",
                            test.senders.size()));
}

void read_options(const Value& table, const Plan& plan, Test& test) {
    const Procedure& procedure = *test.procedure;
    const Setup& setup = plan.setup;
    test.duration = plan.is_virtual()
                        ? time_for(usual_frames * setup.payload_bytes, setup.link_bits_per_second)
                        : 2s;
    if (const Value* v = table.find("duration")) test.duration = v->time(100us, 1h);
    if (const Value* v = table.find("tolerance")) test.tolerance = v->fraction();
    if (const Value* v = table.find("rounds"))
        test.rounds = static_cast<unsigned>(v->integer(1, 100'000));
    if (const Value* v = table.find("flows"))
        test.flows = static_cast<unsigned>(v->integer(1, 256));
    if (const Value* v = table.find("psn"))
        test.psn = static_cast<std::uint32_t>(v->integer(0, 200));
    if (const Value* v = table.find("confidence")) {
        test.confidence = v->fraction();
        if (test.confidence < 0.9 || test.confidence > 0.999999)
            v->refuse("confidence is from 90% to 99.9999%");
    }
    if (const Value* v = table.find("load")) {
        test.load = v->fraction();
        if (test.load < 0.001 || test.load * procedure.flows_at_a_port > 1) {
            v->refuse(fmt::format("the load of {} is from 0.1% to {:.3g}%", procedure.name,
                                  100 / procedure.flows_at_a_port));
        }
        if (procedure.takes_more_senders &&
            test.load * static_cast<double>(test.senders.size()) < 1.1) {
            v->refuse("at this load the senders together do not congest the receiver's link");
        }
    }
    if (const Value* v = table.find("lossless")) {
        read_traffic_class(*v, test.lossless);
        check_lossless_is_apart(*v, test.lossless, setup);
    }
}

void check_needs(const Value& table, const Procedure& procedure, const Features& features,
                 const Expectations& expected) {
    const std::array needs{procedure.pfc, procedure.ecn, procedure.watchdog};
    for (std::size_t i = 0; i < needs.size(); ++i) {
        if (needs[i] == Need::either || features[i] == (needs[i] == Need::on)) continue;
        table.at("procedure")
            .refuse(fmt::format(
                "{} needs the switch's {} {}, so it belongs in a phase whose `features` {} \"{}\"",
                procedure.name, feature_names[i], features[i] ? "off" : "on",
                features[i] ? "leave out" : "include", feature_names[i]));
    }
    if (procedure.run == run_ecn_curve && !expected.ecn) {
        table.at("procedure").refuse("ecn-curve needs ecn = {kmin, kmax, pmax} under [expect]");
    }
    if (procedure.run == run_watchdog && !expected.watchdog) {
        table.at("procedure")
            .refuse("watchdog needs watchdog = {detect, poll, restore} under [expect]");
    }
}

Test read_test(const Value& table, const Plan& plan) {
    Words keys{"procedure", "name", "senders", "receiver", "lossless"};
    // So that a slip in `procedure` itself is named as one.
    if (table.find("procedure") == nullptr) table.allow_only(keys);
    const Procedure& procedure = read_procedure(table.at("procedure"));
    for (std::string_view rest = procedure.keys; !rest.empty();) {
        keys.push_back(rest.substr(0, rest.find(' ')));
        rest.remove_prefix(std::min(keys.back().size() + 1, rest.size()));
    }
    table.allow_only(keys);
    Test test{.name = std::string(procedure.name),
              .procedure = &procedure,
              .lossless = plan.setup.lossless,
              .load = procedure.load,
              .tolerance = procedure.tolerance};
    if (const Value* v = table.find("name")) test.name = v->name();
    read_roles(table, plan, test);
    read_options(table, plan, test);
    return test;
}

Phase read_phase(const Value& table, const Plan& plan, const lab::SwitchSettings& model) {
    table.allow_only({"name", "features", "configure", "counters", "command-timeout", "expect",
                      "model", "test"});
    Phase phase{.name = table.at("name").name(), .expected = plan.setup.expected, .model = model};
    Features features{true, true, false};
    if (const Value* list = table.find("features")) {
        features = {};
        for (const Value& item : list->items())
            features[item.choice({feature_names.begin(), feature_names.end()})] = true;
    }
    if (const Value* v = table.find("configure")) phase.configure = read_command(*v);
    if (const Value* v = table.find("counters")) phase.counters = read_command(*v);
    if (const Value* v = table.find("command-timeout")) phase.command_timeout = v->time(10ms, 1h);
    if (const Value* v = table.find("expect")) read_expectations(*v, phase.expected);
    if (const Value* v = table.find("model")) phase.model = read_model(*v, plan, model);
    for (const Value& entry : table.at("test").items()) {
        Test test = read_test(entry, plan);
        check_needs(entry, *test.procedure, features, phase.expected);
        if (test.name == preflight.name ||
            std::ranges::count(phase.tests, test.name, &Test::name) != 0) {
            entry.refuse("this phase has a test called " + shortened(test.name) +
                         " already; give this one a name");
        }
        phase.tests.push_back(std::move(test));
    }
    if (phase.tests.empty()) table.at("test").refuse("a phase needs at least one test");
    return phase;
}

}  // namespace

std::vector<Phase> read_phases(const Value& list, const Plan& plan,
                               const lab::SwitchSettings& model) {
    std::vector<Phase> phases;
    for (const Value& table : list.items()) {
        Phase phase = read_phase(table, plan, model);
        if (std::ranges::count(phases, phase.name, &Phase::name) != 0) {
            table.at("name").refuse("two phases are called " + shortened(phase.name));
        }
        phases.push_back(std::move(phase));
    }
    if (phases.empty()) list.refuse("a plan needs at least one phase");
    return phases;
}

}  // namespace uroce::tester
