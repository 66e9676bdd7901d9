// The command line of `uroce lab`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/os/errors.hpp"

namespace uroce::tester {

enum ExitStatus : int {
    all_passed = 0,
    some_failed = 1,
    refused = 2,
    some_inconclusive = 3,
    cut_short = 4
};

struct Request {
    enum class Action : std::uint8_t { help, run, calibrate };

    Action action = Action::help;
    std::string plan;
    std::vector<std::string> phases;
    std::vector<std::string> pairs;
    std::string output;
    std::optional<std::uint64_t> seed;
    bool rehearse = false;
    bool check = false;
};

extern const char* const usage_text;

Request read_request(int argc, char** argv);

}  // namespace uroce::tester
