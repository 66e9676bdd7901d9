// `uroce lab run`
#include "lab/results/run.hpp"

#include <fmt/chrono.h>

#include <filesystem>

#include "lab/procedures/procedure.hpp"
#include "lab/program/command.hpp"
#include "lab/program/workbench.hpp"
#include "toml_file/files.hpp"

namespace uroce::tester {
namespace {

using Format = std::pair<const char*, std::string (*)(const Run&)>;
constexpr std::array<Format, 3> formats{
    {{".json", to_json}, {".xml", to_junit}, {".html", to_html}}};

void choose_phases(Plan& plan, const std::vector<std::string>& names) {
    for (const std::string& name : names) {
        if (std::ranges::count(plan.phases, name, &Phase::name) != 0) continue;
        std::string known;
        for (const Phase& phase : plan.phases) known += (known.empty() ? "" : ", ") + phase.name;
        throw UsageError(fmt::format("the plan has no phase {}; it has {}", name, known));
    }
    if (names.empty()) return;
    std::erase_if(plan.phases,
                  [&](const Phase& phase) { return std::ranges::count(names, phase.name) == 0; });
}

report::Table list_of_tests(const Plan& plan) {
    report::Table table{{{"Phase", "Test", "Procedure", "Receiver", "Senders"}}};
    for (const Phase& phase : plan.phases) {
        for (const Test& test : phase.tests) {
            std::string senders;
            for (const unsigned port : test.senders)
                senders += (senders.empty() ? "" : ",") + plan.ports[port].name;
            table.rows.push_back({phase.name, test.name, std::string(test.procedure->name),
                                  plan.ports[test.receiver].name, senders});
        }
    }
    return table;
}

void learn_abilities(Workbench& bench) {
    Plan& plan = bench.plan;
    const std::vector<Measurement> measurements =
        plan.is_virtual() ? bench.measure(bench.ring_of_pairs()) : bench.stored_measurements();
    for (unsigned port = 0; port < plan.ports.size(); ++port) {
        std::optional<Ability>& ability = plan.setup.ports[port].ability;
        ability = ability_of(port, measurements);
        if (plan.ports[port].kind == DeviceKind::cable) {
            // It is memory: it loses nothing, and treats pause frames like any other.
            const double rate = plan.setup.link_bits_per_second;
            ability = {rate, rate, true, true, 0, false};
        } else if (!ability) {
            bench.say(
                fmt::format("Port {} has not been calibrated, so no test that uses it can fail\n",
                            plan.ports[port].name));
        }
    }
}

// One for each lossless class that the phase's tests use, on the ports of those tests.
std::vector<Test> preflights_for(const Phase& phase) {
    std::vector<Test> tests;
    for (const Test& test : phase.tests) {
        auto same_class = std::ranges::find(tests, test.lossless, &Test::lossless);
        if (same_class == tests.end()) {
            const std::string suffix = fmt::format(" of DSCP {}", test.lossless.dscp);
            tests.push_back({std::string(preflight.name) + (tests.empty() ? "" : suffix),
                             &preflight,
                             {},
                             test.receiver,
                             test.lossless,
                             {},
                             preflight.load});
            same_class = tests.end() - 1;
        }
        for (const unsigned port : test.ports()) {
            if (std::ranges::count(same_class->ports(), port) == 0)
                same_class->senders.push_back(port);
        }
    }
    return tests;
}

class Runner {
public:
    explicit Runner(Workbench& bench)
        : bench_(bench),
          run_{bench.plan, fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)))} {}

    const Run& run() const { return run_; }

    // Returns why it was cut short, if it was. Then every test that is left is inconclusive.
    std::string run_phases(Testbed* real_bed) {
        std::string cut;
        for (const Phase& phase : bench_.plan.phases) {
            run_.phases.push_back({phase.name});
            try {
                if (cut.empty())
                    run_phase(phase, real_bed != nullptr ? *real_bed : *bench_.virtual_bed(phase));
            } catch (const std::exception& failure) {
                cut = failure.what();
            }
            if (!cut.empty()) leave_out_rest(phase, cut);
        }
        return cut;
    }

private:
    PhaseRecord& record() { return run_.phases.back(); }

    void leave_out_rest(const Phase& phase, const std::string& reason) {
        for (const Test& test : phase.tests) {
            if (std::ranges::count(record().results, test.name, &Result::name) != 0) continue;
            record().results.push_back({test.name, std::string(test.procedure->name),
                                        Verdict::inconclusive, "not run: " + reason, 0});
        }
    }

    // Returns how it failed, if it did.
    std::string command(const Phase& phase, const std::vector<std::string>& words,
                        const std::string& purpose) {
        if (words.empty()) return "";
        bench_.say("  " + purpose + " ... ");
        const auto work = [&] {
            const std::string folder = std::filesystem::path(bench_.plan.path).parent_path();
            record().commands.push_back(
                run_command(words, folder, phase.name, phase.command_timeout));
            record().commands.back().purpose = purpose;
            return record().commands.back().failure;
        };
        std::string failure =
            bench_.on_first_rank(work, phase.command_timeout + usual_rank_patience);
        bench_.say((failure.empty() ? "done" : failure) + '\n');
        return failure;
    }

    const Result& test(Testbed& bed, const Setup& setup, const Test& planned) {
        bench_.say("  " + planned.name + " ... ");
        record().results.push_back(run_test(bed, setup, planned, bench_.epoch));
        bench_.say(name_of(record().results.back().verdict) + std::string("\n"));
        return record().results.back();
    }

    void run_phase(const Phase& phase, Testbed& bed) {
        bench_.say("Phase " + phase.name + '\n');
        if (const std::string failure = command(phase, phase.configure, "configure");
            !failure.empty()) {
            return leave_out_rest(phase, "the switch was not configured, since " + failure);
        }
        Setup setup = bench_.plan.setup;
        setup.expected = phase.expected;
        if (bench_.plan.is_virtual()) {
            for (unsigned port = 0; port < setup.ports.size(); ++port) {
                const Time delay = phase.model.port(port).cable_delay;
                setup.timing.patience = std::max(setup.timing.patience, 100 * delay);
            }
        }
        for (const Test& check : preflights_for(phase)) {
            const Result& result = test(bed, setup, check);
            if (!lets_tests_run(result))
                return leave_out_rest(phase, "the preflight found that " + result.reason);
        }
        command(phase, phase.counters, "counters before");
        for (const Test& planned : phase.tests) test(bed, setup, planned);
        command(phase, phase.counters, "counters after");
    }

    Workbench& bench_;
    Run run_;
};

}  // namespace

ExitStatus run_plan(Workbench& bench, const Request& request) {
    choose_phases(bench.plan, request.phases);
    if (request.check) {
        bench.say(to_text(list_of_tests(bench.plan)));
        return all_passed;
    }
    const std::string stem = !request.output.empty()
                                 ? request.output
                                 : std::filesystem::path(request.plan).stem().string() + "-results";
    bench.on_first_rank([&] {
        for (const Format& format : formats) toml_file::check_writable(stem + format.first);
        return "";
    });
    learn_abilities(bench);
    std::unique_ptr<Testbed> real_bed = bench.plan.is_virtual() ? nullptr : bench.real_bed();

    Runner runner(bench);
    const std::string cut = runner.run_phases(real_bed.get());
    real_bed.reset();
    const Run& run = runner.run();
    bench.say('\n' + to_text(verdict_table(run)) + '\n' + run.tally() + '\n');
    if (bench.ranks.is_first()) {
        try {
            for (const Format& format : formats)
                toml_file::write_text(stem + format.first, format.second(run));
        } catch (const toml_file::Mistake& mistake) {
            throw std::runtime_error(mistake.what());  // it is not the plan's
        }
        bench.say(fmt::format("Wrote {0}.json, {0}.xml and {0}.html\n", stem));
    }
    if (!cut.empty()) throw std::runtime_error(cut);
    if (run.verdict() == Verdict::inconclusive) return some_inconclusive;
    return run.verdict() == Verdict::pass ? all_passed : some_failed;
}

}  // namespace uroce::tester
