#include "lab/program/options.hpp"

#include "common/base/text.hpp"
#include "common/os/flags.hpp"

namespace uroce::tester {

const char* const usage_text = R"(Find out whether a switch is really lossless
Usage: uroce lab run PLAN [OPTIONS]
       uroce lab calibrate PLAN [--pair A,B]... [--virtual]

run tests the switch, and writes its verdicts as JSON, JUnit XML and HTML:
  --phase NAME   Run only this phase (repeatable); the reports keep the other phases
  --output STEM  Write STEM.json, STEM.xml and STEM.html; by default PLAN's name and "-results"
  --seed N       In virtual time, replace the plan's seed
  --virtual      Rehearse a plan for real ports on the switch model, without its commands
  --check        Check the plan, list its tests, and send nothing

calibrate measures the tester's own ports, cabled back to back:
  --pair A,B     These two ports are joined (repeatable); real ports need it

  -h,--help      Print this help message and exit

The status is of the phases just run: 0 if all passed, 1 if any failed, 2 for a bad plan, 3 if none
failed but some were inconclusive, and 4 if the run was cut short. For several machines, start it
with mpirun.
)";

namespace {

void read_words(const std::vector<std::string>& words, Request& request) {
    if (words.empty() || (words[0] != "run" && words[0] != "calibrate")) {
        throw UsageError("give a subcommand: run or calibrate");
    }
    if (words.size() != 2)
        throw UsageError("give one PLAN, as in `uroce lab " + words[0] + " plan.toml`");
    request.action = words[0] == "run" ? Request::Action::run : Request::Action::calibrate;
    request.plan = words[1];
    if (request.action == Request::Action::run) {
        if (!request.pairs.empty()) throw UsageError("--pair is for calibrate");
    } else if (!request.phases.empty() || !request.output.empty() || request.check) {
        throw UsageError("--phase, --output and --check are for run");
    }
}

}  // namespace

Request read_request(int argc, char** argv) {
    Request request;
    bool help = false;
    CLI::App app;
    app.set_help_flag();
    app.add_flag("-h,--help", help);
    app.add_option("--phase", request.phases)->allow_extra_args(false);
    app.add_option("--pair", request.pairs)->allow_extra_args(false);
    app.add_option("--output", request.output)->take_last();
    app.add_option("--seed")->take_last()->each([&](const std::string& text) {
        request.seed = whole_number(text);
        if (!request.seed) throw UsageError("--seed takes a whole number");
    });
    app.add_flag("--check", request.check);
    app.add_flag("--virtual", request.rehearse);
    const std::vector<std::string> words = parse_flags(app, argc, argv);
    if (!help) read_words(words, request);
    return request;
}

}  // namespace uroce::tester
