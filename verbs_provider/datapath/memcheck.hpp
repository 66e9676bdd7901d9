// Tells valgrind's memcheck which bytes the NIC may write, since it cannot see another process.
//
// They count as defined from when they are offered. A completion would come too late: a program may
// watch its buffer, and an unsignalled READ or a peer's WRITE has none.
#pragma once

#include <infiniband/verbs.h>

namespace uroce::provider {

struct Region;

// Under valgrind, these put verbs that mark their buffers in front of those that post. Otherwise
// they change nothing, so posting pays for no test.
void show_posts_to_memcheck(ibv_context_ops& verbs);
void show_posts_to_memcheck(ibv_qp_ex& verbs);

// Marks a region that peers may write.
void show_to_memcheck(const Region& region);

}  // namespace uroce::provider
