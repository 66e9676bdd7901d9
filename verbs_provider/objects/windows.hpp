// Memory windows. Binding one is a work request: see posting.hpp.
#pragma once

#include <infiniband/verbs.h>

namespace uroce::provider {

ibv_mw* allocate_window(ibv_pd* pd, ibv_mw_type type);
void deallocate_window(ibv_mw* mw);

}  // namespace uroce::provider
