#include "verbs_provider/attach/real_library.hpp"

#include <dlfcn.h>

#include "verbs_provider/attach/loaded.hpp"
#include "verbs_provider/kernel_view/next.hpp"

namespace uroce::provider {
namespace {

// Its handle, which keeps it loaded, or null.
void* loaded_real_library() {
    for (const std::string& path : loaded_paths()) {
        if (!file_name_in(path).starts_with("libibverbs")) continue;
        void* library = UROCE_NEXT(dlopen)(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
        // Our front has that name too, and leads to us.
        if (library != nullptr && object_at(::dlsym(library, "ibv_open_device")) != &own_object())
            return library;
    }
    return nullptr;
}

}  // namespace

void* real_symbol(const char* name) {
    void* library = nullptr;
    attempt([&] { library = loaded_real_library(); });
    return library != nullptr ? ::dlsym(library, name) : nullptr;
}

}  // namespace uroce::provider
