#include "lab/program/options.hpp"

#include <getopt.h>

#include <array>
#include <charconv>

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

constexpr std::array<option, 8> flags{{{"phase", required_argument, nullptr, 'p'},
                                       {"output", required_argument, nullptr, 'o'},
                                       {"seed", required_argument, nullptr, 's'},
                                       {"check", no_argument, nullptr, 'c'},
                                       {"pair", required_argument, nullptr, 'a'},
                                       {"virtual", no_argument, nullptr, 'v'},
                                       {"help", no_argument, nullptr, 'h'},
                                       {}}};

std::uint64_t read_seed(std::string_view text) {
    std::uint64_t seed = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), seed);
    if (error != std::errc{} || end != text.end()) throw UsageError("--seed takes a whole number");
    return seed;
}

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
    for (int flag = 0; (flag = ::getopt_long(argc, argv, ":h", flags.data(), nullptr)) != -1;) {
        if (flag == 'h') return {};
        if (flag == ':') throw UsageError(std::string(argv[optind - 1]) + " needs a value");
        if (flag == '?') throw UsageError(std::string("unknown flag ") + argv[optind - 1]);
        if (flag == 'p') request.phases.emplace_back(optarg);
        if (flag == 'a') request.pairs.emplace_back(optarg);
        if (flag == 'o') request.output = optarg;
        if (flag == 's') request.seed = read_seed(optarg);
        request.check |= flag == 'c';
        request.rehearse |= flag == 'v';
    }
    read_words({argv + optind, argv + argc}, request);
    return request;
}

}  // namespace uroce::tester
