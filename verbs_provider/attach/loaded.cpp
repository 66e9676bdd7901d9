#include "verbs_provider/attach/loaded.hpp"

#include <dlfcn.h>
#include <gnu/lib-names.h>

#include "verbs_provider/boundary.hpp"
#include "verbs_provider/memory/diversion.hpp"

namespace uroce::provider {

link_map* object_at(const void* address) {
    dl_find_object found{};
    return ::_dl_find_object(const_cast<void*>(address), &found) == 0 ? found.dlfo_link_map
                                                                      : nullptr;
}

link_map& own_object() {
    return *object_at(reinterpret_cast<void*>(own_object));
}

void for_each_loaded(std::function<void(const dl_phdr_info&)> visit) {
    ::dl_iterate_phdr(
        [](dl_phdr_info* info, std::size_t, void* visitor) {
            return attempt([&] { (*static_cast<decltype(visit)*>(visitor))(*info); });
        },
        &visit);
}

std::vector<std::string> loaded_paths() {
    std::vector<std::string> paths;
    for_each_loaded([&](const dl_phdr_info& info) { paths.emplace_back(info.dlpi_name); });
    return paths;
}

std::uintptr_t dynamic_value(const link_map& map, Elf64_Sxword tag) {
    for (const Elf64_Dyn* entry = map.l_ld; entry->d_tag != DT_NULL; ++entry) {
        if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
}

bool links_to_verbs(const void* address) {
    const link_map* map = object_at(address);
    if (map == nullptr) return false;
    const char* names = dynamic_table<char>(*map, DT_STRTAB);
    for (const Elf64_Dyn* entry = map->l_ld; entry->d_tag != DT_NULL; ++entry) {
        if (entry->d_tag != DT_NEEDED) continue;
        const std::string_view needed = names + entry->d_un.d_val;
        if (needed.starts_with("libibverbs") || needed.starts_with("librdmacm")) return true;
    }
    return false;
}

bool precedes_libc() {
    for (const link_map* map = &own_object(); map != nullptr; map = map->l_prev) {
        if (file_name_in(map->l_name) == LIBC_SO) return false;
    }
    return true;
}

static void* present_definition(const char* name) {
    void* first = precedes_libc() ? nullptr : ::dlsym(RTLD_DEFAULT, name);
    const link_map* definer = object_at(first);
    if (definer == nullptr || definer == &own_object()) return ::dlsym(RTLD_NEXT, name);
    // What seems to be the program's own may be a stub, which jumps through an import of its.
    return definer->l_prev == nullptr ? libc_function(name) : first;
}

void* next_definition(const char* name) noexcept {
    if (void* found = present_definition(name)) return found;
    // What the C library keeps only for old programs is found only by its version.
    void* libc = ::dlopen(LIBC_SO, RTLD_LAZY);
    for (const char* version : {"GLIBC_2.2.5", "GLIBC_2.4", "GLIBC_2.17"}) {
        if (void* found = ::dlvsym(libc, name, version)) return found;
    }
    return nullptr;
}

}  // namespace uroce::provider

// Unless told otherwise, AddressSanitizer refuses to run behind a preloaded library, for fear that
// it has a malloc.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
    return "verify_asan_link_order=0";
}
