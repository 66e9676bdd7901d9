#include "verbs_provider/boundary.hpp"

#include <cstdio>

namespace uroce::provider {

void report(std::string_view explanation) {
    if (explanation.empty()) return;
    std::fprintf(stderr, "uroce: %.*s\n", static_cast<int>(explanation.size()), explanation.data());
}

void fail(int error, std::string_view explanation) {
    report(explanation);
    throw Failure{error};
}

}  // namespace uroce::provider
