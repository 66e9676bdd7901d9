#include "verbs_provider/objects/windows.hpp"

#include "verbs_provider/objects/context.hpp"
#include "verbs_provider/objects/domains.hpp"

namespace uroce::provider {
namespace {

struct Window : ibv_mw {
    Use domain_use;
};

}  // namespace

ibv_mw* allocate_window(ibv_pd* pd, ibv_mw_type type) {
    require(type == IBV_MW_TYPE_1 || type == IBV_MW_TYPE_2);
    auto window = std::make_unique<Window>();
    const abi::CreatedKey created =
        ours(pd->context).control.call(abi::AllocateWindow{.pd = pd->handle, .type = type}).reply;
    *window = {{pd->context, pd, created.key, created.handle, type}, ours(pd).users.use()};
    return window.release();
}

void deallocate_window(ibv_mw* mw) {
    ours(mw->context).control.destroy(mw->handle);
    delete static_cast<Window*>(mw);
}

}  // namespace uroce::provider
