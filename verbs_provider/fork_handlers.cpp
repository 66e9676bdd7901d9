#include "verbs_provider/fork_handlers.hpp"

#include <pthread.h>

#include "verbs_provider/lifeline.hpp"
#include "verbs_provider/memory/placement.hpp"

namespace uroce::provider {
namespace {

// The earliest handlers prepare last and run first in the child. So, installed at loading, ours
// take their snapshot after the program's handlers have written and locked, and put it in place
// before those write again. Making them allocates, which has an allocator install its own first.
[[gnu::constructor]] void install_fork_handlers() {
    for (const ForkHandlers& handlers : {fork_handlers_for_pages(), Lifeline::fork_handlers()}) {
        ::pthread_atfork(handlers.prepare, handlers.in_parent, handlers.in_child);
    }
}

}  // namespace
}  // namespace uroce::provider
