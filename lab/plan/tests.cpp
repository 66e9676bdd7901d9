// One test of a phase.
#include <fmt/core.h>

#include "common/base/text.hpp"
#include "lab/plan/sections.hpp"
#include "lab/procedures/procedure.hpp"
#include "lab/rotation/turns.hpp"

namespace uroce::tester {
namespace {

using namespace std::chrono_literals;
using toml_file::shortened;
using toml_file::Words;

// Returns the index of the item that `value` names.
unsigned read_name(const Value& value, const char* noun, const auto& items) {
    Words names;
    for (const auto& item : items) names.push_back(item.name);
    const auto found = std::ranges::find(names, value.name());
    if (found == names.end()) {
        value.refuse(fmt::format("there is no {} {}; the nearest is {}", noun,
                                 shortened(value.name()),
                                 shortened(names[toml_file::nearest(value.name(), names)])));
    }
    return static_cast<unsigned>(found - names.begin());
}

Ports read_senders(const Value& list, const Plan& plan) {
    Ports senders;
    for (const Value& name : list.items()) {
        const unsigned port = read_name(name, "port", plan.ports);
        if (std::ranges::count(senders, port) != 0)
            name.refuse("port " + shortened(name.name()) + " is named twice");
        senders.push_back(port);
    }
    return senders;
}

// With neither key, every port takes every role. With only one, the last port that is not a sender
// receives, or the first ones send.
void read_roles(const Value& table, const Plan& plan, Test& test) {
    const Procedure& procedure = *test.procedure;
    const Value* named_senders = table.find("senders");
    const Value* named_receiver = table.find("receiver");
    test.rotates = named_senders == nullptr && named_receiver == nullptr;

    Ports senders = named_senders != nullptr ? read_senders(*named_senders, plan) : Ports{};
    const auto sends = [&](unsigned port) { return std::ranges::count(senders, port) != 0; };
    auto receiver = static_cast<unsigned>(plan.ports.size() - 1);
    while (receiver != 0 && sends(receiver)) --receiver;
    if (named_receiver != nullptr) receiver = read_name(*named_receiver, "port", plan.ports);
    if (named_senders != nullptr && sends(receiver))
        named_senders->refuse("the receiver cannot be a sender too");

    const std::size_t most =
        procedure.takes_more_senders || test.rotates ? max_ports : procedure.least_senders;
    for (unsigned port = 0; named_senders == nullptr && port < plan.ports.size(); ++port) {
        if (port != receiver && senders.size() < most) senders.push_back(port);
    }
    if (senders.size() < procedure.least_senders || senders.size() > most) {
        (named_senders != nullptr ? *named_senders : table)
            .refuse(fmt::format("{} needs a receiver and {}{} other port{}; it has {}",
                                procedure.name, procedure.takes_more_senders ? "at least " : "",
                                procedure.least_senders, procedure.least_senders == 1 ? "" : "s",
                                senders.size()));
    }
    test.ports = senders;
    test.ports.push_back(receiver);
}

// Whether the senders overload the receiver, or some port if each takes its turn.
bool can_congest(const Setup& setup, const Test& test) {
    const auto rate = [&](unsigned port) { return setup.rate(port); };
    const unsigned receiver =
        test.rotates ? std::ranges::min(test.ports, {}, rate) : test.ports.back();
    return make_turn(setup, test, receiver, ring_after(test.ports, receiver), {}).has_value();
}

void read_options(const Value& table, const Plan& plan, Test& test) {
    const Procedure& procedure = *test.procedure;
    const Setup& setup = plan.setup;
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
        if (!can_congest(setup, test)) {
            v->refuse("at this load the senders together do not congest the receiver's link");
        }
    }
    if (const Value* v = table.find("lossless")) test.lossless = read_lossless(*v, setup);
}

}  // namespace

Test read_test(const Value& table, const Plan& plan) {
    Words keys{"procedure", "name", "senders", "receiver", "lossless"};
    // So that a slip in `procedure` itself is named as one.
    if (table.find("procedure") == nullptr) table.allow_only(keys);
    const Procedure& procedure =
        procedures()[read_name(table.at("procedure"), "procedure", procedures())];
    const std::vector<std::string> own_keys = split(procedure.keys);
    keys.insert(keys.end(), own_keys.begin(), own_keys.end());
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

}  // namespace uroce::tester
