// `uroce lab calibrate`
#include <fmt/core.h>

#include "common/os/files.hpp"
#include "lab/program/workbench.hpp"
#include "lab/results/calibration_file.hpp"
#include "lab/results/run.hpp"

namespace uroce::tester {
namespace {

Pair read_pair(const Plan& plan, const std::string& text) {
    const auto port_called = [&](const std::string& name) {
        const auto found = std::ranges::find(plan.ports, name, &PlannedPort::name);
        if (found == plan.ports.end()) throw UsageError("--pair: the plan has no port " + name);
        return static_cast<unsigned>(found - plan.ports.begin());
    };
    const std::size_t comma = text.find(',');
    if (comma == std::string::npos) throw UsageError("--pair takes two ports, as in a,b");
    const Pair pair{port_called(text.substr(0, comma)), port_called(text.substr(comma + 1))};
    if (pair.first == pair.second) throw UsageError("--pair takes two different ports");
    return pair;
}

std::vector<Pair> pairs_for(const Workbench& bench, const Request& request) {
    const Plan& plan = bench.plan;
    const auto hardware = std::ranges::find_if(plan.ports, &PlannedPort::is_hardware);
    if (hardware != plan.ports.end() && plan.calibration_path.empty()) {
        throw Mistake(hardware->origin +
                      R"(: real ports need a file for their calibration; )"
                      R"(put calibration = "ports.json" at the top of the plan)");
    }
    if (request.pairs.empty() && hardware != plan.ports.end()) {
        throw UsageError(
            fmt::format("cable two ports back to back, and name them as in --pair {},{}",
                        plan.ports[0].name, plan.ports[1].name));
    }
    std::vector<Pair> pairs;
    pairs.reserve(request.pairs.size());
    for (const std::string& text : request.pairs) pairs.push_back(read_pair(plan, text));
    return pairs.empty() ? bench.ring_of_pairs() : pairs;
}

}  // namespace

ExitStatus calibrate_ports(Workbench& bench, const Request& request) {
    const Plan& plan = bench.plan;
    const std::vector<Pair> pairs = pairs_for(bench, request);
    const bool stores = !plan.is_virtual() && !plan.calibration_path.empty();
    std::vector<Measurement> all;
    if (stores) {
        all = bench.stored_measurements();
        bench.on_first_rank([&] { return check_replaceable(plan.calibration_path), ""; });
    }

    bench.say(
        fmt::format("Measuring {} pair{} of ports\n", pairs.size(), pairs.size() == 1 ? "" : "s"));
    const std::vector<Measurement> fresh = bench.measure(pairs);
    bool falls_short = false;
    for (const Measurement& measured : fresh) {
        std::erase_if(all, [&](const Measurement& old) {
            return old.from == measured.from && old.to == measured.to;
        });
        all.push_back(measured);
        falls_short |=
            !measured.pauses_arrive || measured.loss_free_bits_per_second <
                                           plan.setup.least_load * plan.setup.rate(measured.from);
    }
    bench.say(to_text(calibration_table(plan, all)));
    if (stores) {
        bench.on_first_rank([&] {
            return replace_file(plan.calibration_path, calibration_to_json(plan, all)), "";
        });
        bench.say("Wrote " + plan.calibration_path + '\n');
    }
    for (unsigned port = 0; port < plan.ports.size(); ++port) {
        if (!ability_of(port, all))
            bench.say("Port " + plan.ports[port].name + " has not been measured yet\n");
    }
    if (falls_short) bench.say("Tests that need what these ports lack will be inconclusive\n");
    return falls_short ? some_inconclusive : all_passed;
}

}  // namespace uroce::tester
