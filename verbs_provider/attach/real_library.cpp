#include "verbs_provider/attach/real_library.hpp"

#include <dlfcn.h>

namespace uroce::provider {

void* real_symbol(const char* name) {
    // RTLD_NEXT would depend on the order in which the program loaded its libraries.
    static void* const library = ::dlopen("libibverbs-real.so.1", RTLD_LAZY | RTLD_NOLOAD);
    return library != nullptr ? ::dlsym(library, name) : nullptr;
}

}  // namespace uroce::provider
