// What a part of the provider does around fork().
#pragma once

namespace uroce::provider {

struct ForkHandlers {
    void (*prepare)();
    void (*in_parent)();
    void (*in_child)();
};

}  // namespace uroce::provider
