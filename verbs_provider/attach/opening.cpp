// Preloading does not reach a program that takes its verbs from the handle of dlopen, nor a library
// that is opened with RTLD_DEEPBIND. So dlopen is ours too.
#include <dlfcn.h>

#include <cstring>

#include "verbs_provider/attach/imports.hpp"
#include "verbs_provider/attach/loaded.hpp"
#include "verbs_provider/kernel_view/next.hpp"

namespace uroce::provider {
namespace {

constexpr const char* verbs_library = "libibverbs.so.1";
// It is empty, and depends on us and then on the real library, so dlsym tries them in that order.
constexpr const char* handle_library = "liburoce-handle.so";

// RPATH, LD_LIBRARY_PATH, RUNPATH and the system's, as they apply to `object`.
std::vector<std::string> folders_searched_by(link_map& object) {
    Dl_serinfo size{};
    ::dlinfo(&object, RTLD_DI_SERINFOSIZE, &size);
    std::vector<Dl_serinfo> room(size.dls_size / sizeof size + 1, size);
    ::dlinfo(&object, RTLD_DI_SERINFO, room.data());
    std::vector<std::string> folders;
    for (const Dl_serpath& path : std::span(&room.front().dls_serpath[0], size.dls_cnt))
        folders.emplace_back(path.dls_name);
    return folders;
}

// The loader searches on behalf of whoever calls it. So we try the caller's own folders for it.
void* open_for(const void* caller, const char* name, int flags) {
    const auto open = UROCE_NEXT(dlopen);
    link_map* object = object_at(caller);
    if (object == nullptr || std::strchr(name, '/') != nullptr) return open(name, flags);
    if (std::ranges::count(loaded_paths(), std::string_view(name), file_name_in) != 0)
        return open(name, flags);

    std::vector<std::string> theirs = folders_searched_by(*object);
    const std::vector<std::string> ours = folders_searched_by(own_object());
    theirs.erase(
        std::mismatch(theirs.rbegin(), theirs.rend(), ours.rbegin(), ours.rend()).first.base(),
        theirs.end());
    for (const std::string& folder : theirs) {
        if (void* library = open((folder + '/' + name).c_str(), flags)) return library;
    }
    return open(name, flags);
}

void* open_verbs(const void* caller, const char* name, int flags) {
    if (!open_for(caller, std::strchr(name, '/') != nullptr ? name : verbs_library, flags))
        return nullptr;
    const std::string_view own = own_object().l_name;
    const std::string path = std::string(own.substr(0, own.rfind('/') + 1)) + handle_library;
    return UROCE_NEXT(dlopen)(path.c_str(), flags & ~RTLD_NOLOAD);
}

void* open_deeply_bound(const void* caller, const char* name, int flags) {
    const std::vector<std::string> earlier = loaded_paths();
    void* library = open_for(caller, name, flags);
    if (library != nullptr) claim_imports_below(library, earlier);
    return library;
}

// Returns null if the loader is to have the call as it was made.
[[gnu::noinline]] void* open_if_special(const void* caller, const char* name, int flags) {
    if (name == nullptr || std::strchr(name, '$') != nullptr) return nullptr;
    const std::string_view file = file_name_in(name);
    if (file == "libibverbs.so" || file.starts_with(verbs_library))
        return open_verbs(caller, name, flags);
    return (flags & RTLD_DEEPBIND) != 0 ? open_deeply_bound(caller, name, flags) : nullptr;
}

}  // namespace

// The last call must be a jump, so that the loader sees the true caller: see CMakeLists.txt.
UROCE_INTERPOSE(void*, dlopen, const char* name, int flags) {
    if (void* library = open_if_special(__builtin_return_address(0), name, flags)) return library;
    return UROCE_NEXT(dlopen)(name, flags);
}

}  // namespace uroce::provider
