// Hears of the program's calls that unmap or replace memory, and has that memory revoked first.
//
// As the provider loads, it takes over the C library's mmap, munmap, mremap, shmat, shmdt, brk and
// syscall. UCX, libfabric and Open MPI take over the same functions for their registration caches,
// before us or after. We leave those to them, and still hear of each call, since their replacements
// reach the kernel through syscall().
#pragma once

namespace uroce::provider {

// Call this before relying on the hooks. It tells the user, once, if they cannot be installed.
void ensure_unmapping_is_hooked();

}  // namespace uroce::provider
