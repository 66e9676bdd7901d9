// Makes a test's result of its turns.
#pragma once

#include "lab/rotation/evidence.hpp"
#include "lab/rotation/result.hpp"

namespace uroce::tester {

// There is evidence for each lossless class. `absent` says why ports of the test took no part.
Result summarise(const Setup& setup, const Test& test, const std::vector<Evidence>& all,
                 const std::map<unsigned, std::string>& absent);

// As in "port a", "ports a and b" or "ports a, b, c and 9 more".
std::string ports_text(const std::vector<std::string>& names);

}  // namespace uroce::tester
