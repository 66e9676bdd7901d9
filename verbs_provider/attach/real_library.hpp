// The libibverbs that the program has loaded, which serves every device that is not ours.
#pragma once

#include "verbs_provider/boundary.hpp"

namespace uroce::provider {

// Returns null if the real library is too old to have the symbol.
void* real_symbol(const char* name);

template <typename Result, typename... Arguments>
auto real_verb(Result (* /*ours*/)(Arguments...), const char* name) {
    using Verb = Result (*)(Arguments...);
    const Verb missing = [](Arguments...) { return unsupported<Result>(); };
    void* symbol = real_symbol(name);
    return symbol != nullptr ? reinterpret_cast<Verb>(symbol) : missing;
}

}  // namespace uroce::provider

// The real library's function of the same name as ours, looked up once.
#define UROCE_REAL(verb)                                                          \
    ([] {                                                                         \
        static const auto looked_up = uroce::provider::real_verb(&(verb), #verb); \
        return looked_up;                                                         \
    }())

#define UROCE_EXPORT extern "C" [[gnu::visibility("default")]]

// Returns the real library's answer unless `owner`, a device or a context, is ours.
#define FORWARD_UNLESS_OURS(owner, verb, ...) \
    if (!is_ours(owner)) return UROCE_REAL(verb)(__VA_ARGS__)
