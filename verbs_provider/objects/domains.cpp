#include "verbs_provider/objects/domains.hpp"

#include <fcntl.h>

#include "verbs_provider/objects/context.hpp"

namespace uroce::provider {
namespace {

struct ThreadDomain : ibv_td {
    UseCount users;
};

}  // namespace

ibv_pd* allocate_pd(ibv_context* context) {
    auto domain = std::make_unique<Domain>();
    domain->context = context;
    domain->handle = ours(context).control.call(abi::AllocatePd{}).reply.handle;
    return domain.release();
}

// A program's allocators are accepted and never called: rings are the NIC's memory.
ibv_pd* allocate_parent_domain(ibv_context* context, ibv_parent_domain_init_attr* attributes) {
    constexpr std::uint32_t known =
        IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;
    require((attributes->comp_mask & ~known) == 0 && attributes->pd != nullptr);
    auto domain = std::make_unique<Domain>();
    domain->context = context;
    domain->handle = handle_in(context, attributes->pd);
    domain->wrapped = ours(attributes->pd).users.use();
    if (attributes->td != nullptr) {
        require(attributes->td->context == context);
        domain->thread_domain = static_cast<ThreadDomain*>(attributes->td)->users.use();
    }
    return domain.release();
}

void deallocate_pd(ibv_pd* pd) {
    Domain& domain = ours(pd);
    require(domain.users.none(), EBUSY);
    if (!domain.wrapped) ours(pd->context).control.destroy(pd->handle);
    delete &domain;
}

ibv_td* allocate_thread_domain(ibv_context* context, ibv_td_init_attr* attributes) {
    require(attributes->comp_mask == 0);
    return new ThreadDomain{{context}};
}

void deallocate_thread_domain(ibv_td* td) {
    auto* domain = static_cast<ThreadDomain*>(td);
    require(domain->users.none(), EBUSY);
    delete domain;
}

ibv_xrcd* open_xrc_domain(ibv_context* context, ibv_xrcd_init_attr* attributes) {
    require(attributes->comp_mask == (IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS));
    const abi::OpenXrcDomain request{.create = (attributes->oflags & O_CREAT) != 0,
                                     .exclusive = (attributes->oflags & O_EXCL) != 0};
    const bool named = attributes->fd != -1;
    require(named || request.create);
    auto domain = std::make_unique<XrcDomain>();
    domain->context = context;
    domain->handle =
        ours(context).control.call(request, {&attributes->fd, named ? 1U : 0U}).reply.handle;
    return domain.release();
}

void close_xrc_domain(ibv_xrcd* xrcd) {
    ours(xrcd->context).control.destroy(ours(xrcd)->handle);
    delete ours(xrcd);
}

}  // namespace uroce::provider
