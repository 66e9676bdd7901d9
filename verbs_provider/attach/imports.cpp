#include "verbs_provider/attach/imports.hpp"

#include <dlfcn.h>
#include <fnmatch.h>
#include <link.h>
#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <mutex>
#include <string>
#include <vector>

#include "verbs_provider/boundary.hpp"
#include "verbs_provider/memory/address_space.hpp"

namespace uroce::provider {
namespace {

#if defined(__x86_64__)
constexpr std::uint32_t jump_slot = R_X86_64_JUMP_SLOT, global_data = R_X86_64_GLOB_DAT;
#elif defined(__aarch64__)
constexpr std::uint32_t jump_slot = R_AARCH64_JUMP_SLOT, global_data = R_AARCH64_GLOB_DAT;
#else
#error "name this architecture's relocations for imported functions"
#endif

struct Library {
    std::string path;
    std::uintptr_t base;
    // The pages that the loader made read-only once it had filled them in (RELRO).
    std::uintptr_t sealed_begin = 0;
    std::uintptr_t sealed_end = 0;
    std::vector<Redirection> redirections;
};

struct Search {
    std::span<const Redirection> redirections;
    std::vector<Library> found;
};

void consider(const dl_phdr_info& info, Search& search) {
    const char* slash = std::strrchr(info.dlpi_name, '/');
    const char* name = slash != nullptr ? slash + 1 : info.dlpi_name;
    Library library{info.dlpi_name, info.dlpi_addr};
    for (const Redirection& redirection : search.redirections) {
        if (::fnmatch(redirection.library, name, 0) == 0) {
            library.redirections.push_back(redirection);
        }
    }
    if (library.redirections.empty()) return;
    for (const Elf64_Phdr& segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
        if (segment.p_type != PT_GNU_RELRO) continue;
        library.sealed_begin = page_start(library.base + segment.p_vaddr);
        library.sealed_end = page_start(library.base + segment.p_vaddr + segment.p_memsz);
    }
    search.found.push_back(std::move(library));
}

std::uintptr_t dynamic_value(const link_map& map, Elf64_Sxword tag) {
    for (const Elf64_Dyn* entry = map.l_ld; entry->d_tag != DT_NULL; ++entry) {
        if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
}

// The loader makes these addresses absolute, except in a dynamic section that it cannot write.
template <typename T>
const T* dynamic_table(const link_map& map, Elf64_Sxword tag) {
    const std::uintptr_t address = dynamic_value(map, tag);
    return reinterpret_cast<const T*>(address < map.l_addr ? map.l_addr + address : address);
}

void fill_slot(const Library& library, std::uintptr_t address, void* replacement) {
    const std::atomic_ref slot(*reinterpret_cast<void**>(address));
    if (slot.load() == replacement) return;

    static std::mutex mutex;  // keeps one thread from sealing a page that another is writing
    const std::lock_guard lock(mutex);
    const bool sealed = address >= library.sealed_begin && address < library.sealed_end;
    void* page = reinterpret_cast<void*>(page_start(address));
    if (sealed && ::mprotect(page, page_bytes(), PROT_READ | PROT_WRITE) != 0) {
        return report("cannot attach to " + library.path + ": " + std::strerror(errno));
    }
    slot.store(replacement);
    if (sealed) ::mprotect(page, page_bytes(), PROT_READ);
}

void redirect(const Library& library, const link_map& map) {
    const auto* symbols = dynamic_table<Elf64_Sym>(map, DT_SYMTAB);
    const auto* names = dynamic_table<char>(map, DT_STRTAB);
    for (const auto& [table, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
        const std::span relocations(dynamic_table<Elf64_Rela>(map, table),
                                    dynamic_value(map, size) / sizeof(Elf64_Rela));
        for (const Elf64_Rela& relocation : relocations) {
            const auto type = ELF64_R_TYPE(relocation.r_info);
            if (type != jump_slot && type != global_data) continue;
            const char* name = names + symbols[ELF64_R_SYM(relocation.r_info)].st_name;
            for (const Redirection& redirection : library.redirections) {
                if (std::strcmp(name, redirection.symbol) != 0) continue;
                fill_slot(library, library.base + relocation.r_offset, redirection.replacement);
            }
        }
    }
}

}  // namespace

void redirect_imports(std::span<const Redirection> redirections) {
    Search search{redirections};
    ::dl_iterate_phdr(
        [](dl_phdr_info* info, std::size_t, void* data) {
            return attempt([&] { consider(*info, *static_cast<Search*>(data)); });
        },
        &search);
    for (const Library& library : search.found) {
        // dlopen waits for a thread that is still relocating the library, and keeps it loaded.
        const char* path = library.path.empty() ? nullptr : library.path.c_str();
        void* handle = ::dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
        if (handle == nullptr) continue;
        link_map* map = nullptr;
        if (::dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 &&
            map->l_addr == library.base) {
            redirect(library, *map);
        }
        ::dlclose(handle);
    }
}

}  // namespace uroce::provider
