// Protection, parent, thread and XRC domains.
#pragma once

#include <infiniband/verbs.h>

#include "host_abi/control.hpp"
#include "verbs_provider/objects/use_count.hpp"

namespace uroce::provider {

// A protection domain, or a parent domain, which shares the handle of the one that it wraps.
struct Domain : ibv_pd {
    UseCount users;
    Use wrapped;
    Use thread_domain;

    bool single_threaded() const { return thread_domain != nullptr; }
};

struct XrcDomain : ibv_xrcd {
    abi::Handle handle;
};

inline Domain& ours(ibv_pd* pd) {
    return *static_cast<Domain*>(pd);
}

inline XrcDomain* ours(ibv_xrcd* xrcd) {
    return static_cast<XrcDomain*>(xrcd);
}

ibv_pd* allocate_pd(ibv_context* context);
ibv_pd* allocate_parent_domain(ibv_context* context, ibv_parent_domain_init_attr* attributes);
void deallocate_pd(ibv_pd* pd);

ibv_td* allocate_thread_domain(ibv_context* context, ibv_td_init_attr* attributes);
void deallocate_thread_domain(ibv_td* td);

ibv_xrcd* open_xrc_domain(ibv_context* context, ibv_xrcd_init_attr* attributes);
void close_xrc_domain(ibv_xrcd* xrcd);

}  // namespace uroce::provider
