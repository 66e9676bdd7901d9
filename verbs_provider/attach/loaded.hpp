// What the dynamic loader has put into this process.
#pragma once

#include <link.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace uroce::provider {

// The library or program that holds `address`, or null.
link_map* object_at(const void* address);
link_map& own_object();

// `visit` runs with the loader's lock held, so it must not load anything.
void for_each_loaded(std::function<void(const dl_phdr_info&)> visit);

// The program's own path is "".
std::vector<std::string> loaded_paths();

inline std::string_view file_name_in(std::string_view path) {
    return path.substr(path.rfind('/') + 1);
}

std::uintptr_t dynamic_value(const link_map& map, Elf64_Sxword tag);

// The loader makes these addresses absolute, except in a dynamic section that it cannot write.
template <typename T>
const T* dynamic_table(const link_map& map, Elf64_Sxword tag) {
    const std::uintptr_t address = dynamic_value(map, tag);
    return reinterpret_cast<const T*>(address < map.l_addr ? map.l_addr + address : address);
}

// Whether the object that holds `address` was linked to libibverbs or librdmacm.
bool links_to_verbs(const void* address);

// Whether the loader prefers our functions to the C library's, as it does when we are preloaded.
bool precedes_libc();

// The function of this name that programs would call if we had none.
void* next_definition(const char* name) noexcept;

}  // namespace uroce::provider
