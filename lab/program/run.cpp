// `uroce lab run`
#include "lab/results/run.hpp"

#include <fmt/chrono.h>

#include <filesystem>

#include "lab/procedures/procedure.hpp"
#include "lab/program/command.hpp"
#include "lab/program/report_files.hpp"
#include "lab/program/workbench.hpp"
#include "lab/rotation/examiner.hpp"

namespace uroce::tester {
namespace {

std::string utc_now() {
    return fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)));
}

std::vector<const Phase*> choose_phases(const Plan& plan, const std::vector<std::string>& names) {
    for (const std::string& name : names) {
        if (std::ranges::count(plan.phases, name, &Phase::name) != 0) continue;
        std::string known;
        for (const Phase& phase : plan.phases) known += (known.empty() ? "" : ", ") + phase.name;
        throw UsageError(fmt::format("the plan has no phase {}; it has {}", name, known));
    }
    std::vector<const Phase*> chosen;
    for (const Phase& phase : plan.phases) {
        if (names.empty() || std::ranges::count(names, phase.name) != 0) chosen.push_back(&phase);
    }
    return chosen;
}

report::Table list_of_tests(const Plan& plan, const std::vector<const Phase*>& phases) {
    report::Table table{{{"Phase", "Test", "Procedure", "Receiver", "Senders"}}};
    for (const Phase* phase : phases) {
        for (const Test& test : phase->all_tests()) {
            std::string senders;
            for (const unsigned port : std::span(test.ports).first(test.ports.size() - 1))
                senders += (senders.empty() ? "" : ",") + plan.ports[port].name;
            table.rows.push_back({phase->name, test.name, std::string(test.procedure->name),
                                  test.rotates ? "each" : plan.ports[test.ports.back()].name,
                                  test.rotates ? "each" : senders});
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
            const double rate = plan.setup.rate(port);
            ability = {rate, rate, true, true, 0, false};
        } else if (!ability) {
            bench.say(
                fmt::format("Port {} has not been calibrated, so no test that uses it can fail\n",
                            plan.ports[port].name));
        }
    }
}

class Runner {
public:
    explicit Runner(Workbench& bench) : bench_(bench) {}

    std::vector<PhaseRecord> records;

    // Returns why it was cut short, if it was. Then the tests that are left of that phase are
    // inconclusive, and later phases have not run.
    std::string run_phases(const std::vector<const Phase*>& phases, Testbed* real_bed) {
        for (const Phase* phase : phases) {
            records.push_back({phase->name, phase->fingerprint, utc_now()});
            if (bench_.plan.is_virtual()) record().seed = bench_.plan.seed;
            try {
                run_phase(*phase, real_bed != nullptr ? *real_bed : *bench_.virtual_bed(*phase));
            } catch (const std::exception& failure) {
                leave_out_rest(*phase, failure.what());
                return failure.what();
            }
        }
        return "";
    }

private:
    PhaseRecord& record() { return records.back(); }

    void leave_out_rest(const Phase& phase, const std::string& reason) {
        for (const Test& test : phase.all_tests()) {
            if (std::ranges::count(record().results, test.name, &Result::name) != 0) continue;
            record().results.push_back({test.name, std::string(test.procedure->name),
                                        Verdict::inconclusive, "not run: " + reason});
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

    void run_tests(Examiner& examiner, const std::vector<Test>& tests) {
        for (const Test& test : tests) {
            bench_.say("  " + test.name + " ... ");
            record().results.push_back(examiner.run(test));
            bench_.say(name_of(record().results.back().verdict) + std::string("\n"));
        }
    }

    void run_phase(const Phase& phase, Testbed& bed) {
        bench_.say("Phase " + phase.name + '\n');
        if (const std::string failure = command(phase, phase.configure, "configure");
            !failure.empty()) {
            return leave_out_rest(phase, "the switch was not configured, since " + failure);
        }
        Setup setup = bench_.plan.setup;
        for (unsigned port = 0; port < setup.ports.size(); ++port) {
            setup.ports[port].expected = phase.expected[port];
            if (!bench_.plan.is_virtual()) continue;
            const Time delay = phase.model.port(port).cable_delay;
            setup.timing.patience = std::max(setup.timing.patience, 100 * delay);
        }
        Examiner examiner(bed, std::move(setup), bench_.epoch);
        run_tests(examiner, phase.checks);
        command(phase, phase.counters, "counters before");
        run_tests(examiner, phase.tests);
        command(phase, phase.counters, "counters after");
    }

    Workbench& bench_;
};

}  // namespace

ExitStatus run_plan(Workbench& bench, const Request& request) {
    const Plan& plan = bench.plan;
    const std::vector<const Phase*> phases = choose_phases(plan, request.phases);
    if (request.check) {
        bench.say(to_text(list_of_tests(plan, phases)));
        return all_passed;
    }
    std::optional<ReportFiles> files;
    bench.on_first_rank([&] {
        files.emplace(plan, request.output, phases.size() == plan.phases.size());
        return "";
    });
    learn_abilities(bench);
    std::unique_ptr<Testbed> real_bed = plan.is_virtual() ? nullptr : bench.real_bed();

    Run run{plan, utc_now()};
    Runner runner(bench);
    const std::string cut = runner.run_phases(phases, real_bed.get());
    real_bed.reset();
    run.phases = std::move(runner.records);
    const Verdict verdict = run.worst_result();
    if (files) {
        files->add_earlier_phases(run);
        bench.say('\n' + to_text(run));
        files->write(run);
        bench.say(fmt::format("Wrote {0}.json, {0}.xml and {0}.html\n", files->stem()));
    }
    if (!cut.empty()) throw std::runtime_error(cut);
    if (verdict == Verdict::inconclusive) return some_inconclusive;
    return verdict == Verdict::pass ? all_passed : some_failed;
}

}  // namespace uroce::tester
