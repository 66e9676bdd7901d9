#include "verbs_provider/boundary.hpp"

#include <cstdio>
#include <cstring>
#include <string>

namespace uroce::provider {

void report(std::string_view explanation) {
    if (explanation.empty()) return;
    std::fprintf(stderr, "uroce: %.*s\n", static_cast<int>(explanation.size()), explanation.data());
}

void fail(int error, std::string_view explanation) {
    report(explanation);
    throw Failure{error};
}

UniqueFd require_open(UniqueFd fd, std::string_view what) {
    if (fd) return fd;
    const int error = errno;
    fail(error, "cannot open " + std::string(what) + ": " + std::strerror(error));
}

}  // namespace uroce::provider
