// Hears of the program's calls that unmap or replace memory, and has that memory revoked first.
//
// As the provider loads, it takes over the C library's mmap, munmap, mremap, shmat, shmdt, brk and
// syscall. UCX, libfabric and Open MPI take over the same functions for their registration caches,
// before us or after. We leave those to them, and still hear of each call, since their replacements
// reach the kernel through syscall(). It takes over mprotect too, since the provider must not
// itself copy to or from pages that have lost a permission.
#pragma once

namespace uroce::provider {

// Call this before relying on the hooks. If they cannot be installed, it is false, and tells the
// user once.
bool ensure_unmapping_is_hooked();

}  // namespace uroce::provider
