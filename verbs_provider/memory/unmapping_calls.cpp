// This code runs inside allocators, with their locks held, so it must not allocate.
#include "verbs_provider/memory/unmapping_calls.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include <atomic>
#include <cstdarg>
#include <cstring>
#include <mutex>
#include <string>

#include "verbs_provider/boundary.hpp"
#include "verbs_provider/memory/address_space.hpp"
#include "verbs_provider/memory/diversion.hpp"
#include "verbs_provider/memory/unmap_watch.hpp"

// The C library's record of where the heap ends, which brk() must keep.
extern "C" void* __curbrk;

namespace uroce::provider {
namespace {

// Empty for a range that the kernel would refuse, since the call then changes nothing.
AddressRange pages_at(long address, long bytes) {
    const auto start = static_cast<std::uintptr_t>(address);
    if (start % page_bytes() != 0 || address < 0 || bytes < 0) return {};
    return touched_pages({start, start + bytes});
}

long unmap(long address, long bytes) {
    revoke_regions_in(pages_at(address, bytes));
    return plain_system_call(SYS_munmap, address, bytes);
}

// A region can lie under a new mapping only if its memory went without our hearing, as in dlclose.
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

long remap(long address, long old_bytes, long new_bytes, long flags, long new_address) {
    const AddressRange before = pages_at(address, old_bytes);
    const AddressRange after = pages_at(address, new_bytes);
    const auto call = [&](long with_flags) {
        return plain_system_call(SYS_mremap, address, old_bytes, new_bytes, with_flags,
                                 new_address);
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
        errno = error;
        revoke_regions_in(before);
    }
    const long result = call(flags);
    return result == address ? result : revoking_under(result, new_bytes);
}

long attach(long id, long address, long flags) {
    if (shmid_ds segment{};
        (flags & SHM_REMAP) != 0 && ::shmctl(static_cast<int>(id), IPC_STAT, &segment) == 0) {
        const long start = (flags & SHM_RND) != 0 ? address - address % SHMLBA : address;
        revoke_regions_in(pages_at(start, static_cast<long>(segment.shm_segsz)));
    }
    return plain_system_call(SYS_shmat, id, address, flags);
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

// Afterwards is soon enough, since the heap's owner must return before it can grow it again.
void revoke_lost_heap(std::uintptr_t old_end, std::uintptr_t new_end) {
    revoke_regions_in({page_end(new_end), page_end(old_end)});
}

long move_break(long address) {
    const long old_end = plain_system_call(SYS_brk, 0);
    const long new_end = plain_system_call(SYS_brk, address);
    revoke_lost_heap(old_end, new_end);
    return new_end;
}

// ---- The replacements. Pointers and sizes travel as longs do, and the kernel ignores the upper
// half of an int.

// The last argument is on the stack, where most callers have something else. Named as a parameter,
// it would be the compiler's to overwrite.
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

std::byte* sbrk_code = nullptr;
std::atomic<int> unreported_error = 0;

template <typename Function>
void take_over(const char* name, Function* replacement) {
    std::byte* function = libc_function(name);
    if (function == nullptr || diverted_to(function) != nullptr || has_breakpoint(function)) return;
    const int error = divert(function, reinterpret_cast<void*>(replacement));
    if (error != 0) unreported_error = error;
}

// As early as this, most programs have no other thread that could be inside those functions.
[[gnu::constructor]] void take_over_unmapping_calls() {
    const int error = errno;
    sbrk_code = libc_function("sbrk");
    take_over("syscall", our_syscall);
    take_over("mmap", our_mmap);
    take_over("munmap", unmap);
    take_over("mremap", our_mremap);
    take_over("shmat", attach);
    take_over("shmdt", detach);
    take_over("brk", our_brk);
    errno = error;
}

}  // namespace

void keep_hearing_of_unmapping() {
    if (const int error = unreported_error.exchange(0)) {
        report(std::string("cannot hook the C library's munmap (") + std::strerror(error) +
               "), so this program must deregister memory before it unmaps or frees it");
    }
    void* const ours = reinterpret_cast<void*>(our_sbrk);
    void* const theirs = sbrk_code != nullptr ? diverted_to(sbrk_code) : nullptr;
    if (theirs == nullptr || theirs == ours) return;
    static std::once_flag once;
    std::call_once(once, [&] {
        their_sbrk = reinterpret_cast<decltype(&our_sbrk)>(theirs);
        divert(sbrk_code, ours);
    });
}

}  // namespace uroce::provider
