// This code runs inside allocators, with their locks held, so it must not allocate.
#include "verbs_provider/memory/unmapping_calls.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <cstdarg>
#include <cstring>
#include <mutex>
#include <string>

#include "verbs_provider/boundary.hpp"
#include "verbs_provider/fork_lock.hpp"
#include "verbs_provider/memory/address_space.hpp"
#include "verbs_provider/memory/diversion.hpp"
#include "verbs_provider/memory/unmap_watch.hpp"

// The C library's record of where the heap ends, which brk() must keep.
extern "C" void* __curbrk;

namespace uroce::provider {
namespace {

// Returns no pages for a range that the kernel would refuse, since the call then changes nothing.
AddressRange pages_at(long address, long bytes) {
    const auto start = static_cast<std::uintptr_t>(address);
    if (start % page_bytes() != 0 || address < 0 || bytes < 0) return {};
    return touched_pages({start, start + bytes});
}

long unmap(long address, long bytes) {
    revoke_regions_in(pages_at(address, bytes));
    return plain_system_call(SYS_munmap, address, bytes);
}

// Revokes any region under a new mapping, whose memory must have gone without our hearing of it.
long revoking_under(long new_mapping, long bytes) {
    revoke_regions_in(pages_at(new_mapping, bytes));
    return new_mapping;
}

long map(long address, long bytes, long protection, long flags, long fd, long offset) {
    if ((flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED &&
        offset % static_cast<long>(page_bytes()) == 0 &&
        ((flags & MAP_ANONYMOUS) != 0 || plain_system_call(SYS_fcntl, fd, F_GETFD) >= 0)) {
        revoke_regions_in(pages_at(address, bytes));
    }
    return revoking_under(
        plain_system_call(SYS_mmap, address, bytes, protection, flags, fd, offset), bytes);
}

// Whether the kernel will give the process that much more memory.
bool can_grow_by(long bytes) {
    const long trial = plain_system_call(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return trial != -1 && plain_system_call(SYS_munmap, trial, bytes) == 0;
}

long remap(long address, long old_bytes, long new_bytes, long flags, long new_address) {
    const AddressRange before = pages_at(address, old_bytes);
    const AddressRange after = pages_at(address, new_bytes);
    const auto call = [&](long with_flags) {
        const long result =
            plain_system_call(SYS_mremap, address, old_bytes, new_bytes, with_flags, new_address);
        if (result == address) {
            revoke_regions_in({before.end, after.end});
        } else if (result != -1) {
            revoke_regions_in(before);
            revoking_under(result, new_bytes);
        }
        return result;
    };
    const bool may_move = (flags & MREMAP_MAYMOVE) != 0;
    const bool must_move = (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0;
    if (after.empty() || (must_move && !may_move)) return call(flags);

    if (must_move) {
        if ((flags & MREMAP_FIXED) != 0) revoke_regions_in(pages_at(new_address, new_bytes));
        revoke_regions_in(before);
    } else if (after.end <= before.end) {
        revoke_regions_in({after.end, before.end});
    } else if (may_move && is_watched(before)) {
        // The kernel too grows a mapping in place if it can, and then the regions in it are kept.
        const int error = errno;
        if (const long grown = call(0); grown != -1 || errno != ENOMEM) return grown;
        // A move can fail, as realloc can, and must then leave the regions alone too.
        if (can_grow_by(new_bytes - old_bytes)) revoke_regions_in(before);
        errno = error;
    }
    return call(flags);
}

long attach(long id, long address, long flags) {
    const int error = errno;
    shmid_ds segment{};
    ::shmctl(static_cast<int>(id), IPC_STAT, &segment);
    errno = error;
    const auto bytes = static_cast<long>(segment.shm_segsz);
    if ((flags & SHM_REMAP) != 0) {
        revoke_regions_in(
            pages_at((flags & SHM_RND) != 0 ? address - address % SHMLBA : address, bytes));
    }
    return revoking_under(plain_system_call(SYS_shmat, id, address, flags), bytes);
}

// The call names no length, so the segment's areas are looked up.
long detach(long address) {
    const AddressRange onwards{static_cast<std::uintptr_t>(address), UINTPTR_MAX};
    if (is_watched(onwards)) {
        const int error = errno;
        FileIdentity segment;
        for_each_area(open_own_maps().get(), onwards, [&](const MappedArea& area) {
            if (area.name.starts_with("/SYSV") &&
                area.range.start - area.file_offset == onwards.start) {
                if (segment == FileIdentity{}) segment = area.file;
                if (area.file == segment) revoke_regions_in(area.range);
            }
            return true;
        });
        errno = error;
    }
    return plain_system_call(SYS_shmdt, address);
}

// Revoking after the heap has shrunk is soon enough: it cannot grow until this call has returned.
void revoke_lost_heap(std::uintptr_t old_end, std::uintptr_t new_end) {
    revoke_regions_in({page_end(new_end), page_end(old_end)});
}

long move_break(long address) {
    const long old_end = plain_system_call(SYS_brk, 0);
    const long new_end = plain_system_call(SYS_brk, address);
    revoke_lost_heap(old_end, new_end);
    return new_end;
}

// A protection key can take permissions away too, for some threads and at any time.
long protect_with_key(long address, long bytes, int protection, int key) {
    constexpr int both = PROT_READ | PROT_WRITE, no_key = -1;
    if ((protection & both) != both || key != no_key) disturb_regions_in(pages_at(address, bytes));
    return plain_system_call(key == no_key ? SYS_mprotect : SYS_pkey_mprotect, address, bytes,
                             protection, key);
}

long protect(long address, long bytes, int protection) {
    return protect_with_key(address, bytes, protection, -1);
}

// ---- The replacements. Pointers and sizes travel as longs do, and the kernel ignores the upper
// half of an int.

// The seventh argument lies on the stack, where most callers keep something else. It is read
// through `...`, because the compiler may overwrite a named parameter.
[[gnu::no_sanitize_address]] long our_syscall(long number, long a, long b, long c, long d, long e,
                                              ...) {
    std::va_list rest;
    va_start(rest, e);
    const long f = va_arg(rest, long);
    va_end(rest);
    switch (number) {
        case SYS_munmap:
            return unmap(a, b);
        case SYS_mmap:
            return map(a, b, c, d, e, f);
        case SYS_mremap:
            return remap(a, b, c, d, e);
        case SYS_shmat:
            return attach(a, b, c);
        case SYS_shmdt:
            return detach(a);
        case SYS_brk:
            return move_break(a);
        case SYS_mprotect:
            return protect(a, b, static_cast<int>(c));
        case SYS_pkey_mprotect:
            return protect_with_key(a, b, static_cast<int>(c), static_cast<int>(d));
        default:
            return plain_system_call(number, a, b, c, d, e, f);
    }
}

long our_mmap(long address, long bytes, int protection, int flags, int fd, long offset) {
    return map(address, bytes, protection, flags, fd, offset);
}

// The last argument is there only with these flags.
long our_mremap(long address, long old_bytes, long new_bytes, int flags, long new_address) {
    const bool has_new_address = (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0;
    return remap(address, old_bytes, new_bytes, flags, has_new_address ? new_address : 0);
}

int our_brk(void* address) {
    __curbrk = reinterpret_cast<void*>(move_break(reinterpret_cast<long>(address)));
    if (__curbrk >= address) return 0;
    errno = ENOMEM;
    return -1;
}

// The C library's sbrk() calls brk(), but UCX's goes straight to the kernel. So that one
// replacement gets ours in front of it.
std::atomic<void* (*)(std::intptr_t)> their_sbrk;

void* our_sbrk(std::intptr_t change) {
    const auto old_end = reinterpret_cast<std::uintptr_t>(__curbrk);
    void* result = their_sbrk.load()(change);
    if (change < 0) revoke_lost_heap(old_end, reinterpret_cast<std::uintptr_t>(__curbrk));
    return result;
}

struct Hook {
    template <typename Function>
    Hook(const char* name, Function* function)
        : code(libc_function(name)), replacement(reinterpret_cast<void*>(function)) {}

    std::byte* code;
    void* replacement;
};

// A function that another library or a debugger holds is taken once they have let go of it. Returns
// an errno, or 0.
int take_over_free_functions() {
    static const std::array<Hook, 9> hooks{{{"syscall", our_syscall},
                                            {"mmap", our_mmap},
                                            {"munmap", unmap},
                                            {"mremap", our_mremap},
                                            {"shmat", attach},
                                            {"shmdt", detach},
                                            {"brk", our_brk},
                                            {"mprotect", protect},
                                            {"pkey_mprotect", protect_with_key}}};
    for (const auto& [code, replacement] : hooks) {
        if (code == nullptr || diverted_to(code) != nullptr || has_breakpoint(code)) continue;
        if (const int error = divert(code, replacement)) return error;
    }
    static const Hook sbrk("sbrk", our_sbrk);
    void* theirs = sbrk.code != nullptr ? diverted_to(sbrk.code) : nullptr;
    if (theirs == nullptr || their_sbrk != nullptr) return 0;
    their_sbrk = reinterpret_cast<decltype(&our_sbrk)>(theirs);
    return divert(sbrk.code, sbrk.replacement);
}

// At loading, most programs have no other thread that could be inside those functions.
[[gnu::constructor]] void take_over_at_loading() {
    const int error = errno;
    take_over_free_functions();
    errno = error;
}

}  // namespace

bool ensure_unmapping_is_hooked() {
    const std::lock_guard lock(fork_lock());
    static int error = 0;
    if (error != 0) return false;
    error = take_over_free_functions();
    if (error == 0) return true;
    report(std::string("cannot hook the C library's munmap (") + std::strerror(error) +
           "), so this program must deregister memory before it unmaps or frees it");
    return false;
}

}  // namespace uroce::provider
