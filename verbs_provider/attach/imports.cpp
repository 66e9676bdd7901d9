#include "verbs_provider/attach/imports.hpp"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <mutex>
#include <unordered_map>

#include "verbs_provider/attach/loaded.hpp"
#include "verbs_provider/boundary.hpp"
#include "verbs_provider/kernel_view/next.hpp"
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

using Replacements = std::unordered_map<std::string_view, void*>;

struct Library {
    std::string path;
    std::uintptr_t base;
    // The pages that the loader made read-only once it had filled them in (RELRO).
    std::uintptr_t sealed_begin = 0;
    std::uintptr_t sealed_end = 0;
};

Library library_of(const dl_phdr_info& info) {
    Library library{info.dlpi_name, info.dlpi_addr};
    for (const Elf64_Phdr& segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
        if (segment.p_type != PT_GNU_RELRO) continue;
        library.sealed_begin = page_start(library.base + segment.p_vaddr);
        library.sealed_end = page_start(library.base + segment.p_vaddr + segment.p_memsz);
    }
    return library;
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

// A slot that we have filled keeps its function, so that a library's own redirections outlast
// claim_imports(), unless `insists`.
void redirect(const Library& library, const link_map& map, const Replacements& replacements,
              bool insists) {
    const auto* symbols = dynamic_table<Elf64_Sym>(map, DT_SYMTAB);
    const auto* names = dynamic_table<char>(map, DT_STRTAB);
    for (const auto& [table, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
        const std::span relocations(dynamic_table<Elf64_Rela>(map, table),
                                    dynamic_value(map, size) / sizeof(Elf64_Rela));
        for (const Elf64_Rela& relocation : relocations) {
            const auto type = ELF64_R_TYPE(relocation.r_info);
            if (type != jump_slot && type != global_data) continue;
            const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
            const auto found = replacements.find(names + symbol.st_name);
            if (symbol.st_shndx != SHN_UNDEF || found == replacements.end()) continue;
            const std::uintptr_t slot = library.base + relocation.r_offset;
            if (insists || object_at(*reinterpret_cast<void**>(slot)) != &own_object())
                fill_slot(library, slot, found->second);
        }
    }
}

template <typename Chooses>
void redirect_all(Chooses chooses, const Replacements& replacements, bool insists) {
    std::vector<Library> libraries;
    for_each_loaded([&](const dl_phdr_info& info) {
        if (chooses(info.dlpi_name)) libraries.push_back(library_of(info));
    });
    for (const Library& library : libraries) {
        // dlopen waits for a thread that is still relocating the library, and keeps it loaded.
        const char* path = library.path.empty() ? nullptr : library.path.c_str();
        void* handle = UROCE_NEXT(dlopen)(path, RTLD_LAZY | RTLD_NOLOAD);
        if (handle == nullptr) continue;
        link_map* map = nullptr;
        if (::dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 &&
            map->l_addr == library.base) {
            redirect(library, *map, replacements, insists);
        }
        UROCE_NEXT(dlclose)(handle);
    }
}

// Imports are matched by name alone, which is not enough for glob: see exports.map.
Replacements own_exports() {
    const link_map& own = own_object();
    const std::uint32_t symbol_count = dynamic_table<std::uint32_t>(own, DT_HASH)[1];
    Replacements exports;
    for (const auto& symbol : std::span(dynamic_table<Elf64_Sym>(own, DT_SYMTAB), symbol_count)) {
        const std::string_view name = dynamic_table<char>(own, DT_STRTAB) + symbol.st_name;
        if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
            !name.starts_with("glob"))
            exports[name] = reinterpret_cast<void*>(own.l_addr + symbol.st_value);
    }
    return exports;
}

}  // namespace

void redirect_imports(std::string_view library, std::span<const Redirection> redirections) {
    Replacements replacements;
    for (const auto& [symbol, replacement] : redirections) replacements[symbol] = replacement;
    redirect_all([&](const char* path) { return file_name_in(path).starts_with(library); },
                 replacements, true);
}

void claim_imports() {
    redirect_all([](const char*) { return true; }, own_exports(), false);
}

void claim_imports_below(void* library, std::span<const std::string> earlier) {
    Replacements replacements = own_exports();
    std::erase_if(replacements, [library](const auto& entry) {
        const link_map* definer = object_at(::dlsym(library, std::string(entry.first).c_str()));
        const std::string_view name = definer != nullptr ? file_name_in(definer->l_name) : LIBC_SO;
        return name != LIBC_SO && !name.starts_with("libibverbs");
    });
    redirect_all([&](const char* path) { return std::ranges::count(earlier, path) == 0; },
                 replacements, false);
    ::dlerror();
}

}  // namespace uroce::provider
