#include "dpdk_app/dataplane/dataplane.hpp"

#include <sys/prctl.h>

namespace uroce {
namespace {

// The default of 50 microseconds is longer than the shortest RNR delays.
constexpr unsigned long timer_slack_ns = 1000;

}  // namespace

void Dataplane::run(unsigned core) {
    ::prctl(PR_SET_TIMERSLACK, timer_slack_ns);
    CoreLoop& loop = loop_of(core);
    while (running_) {
        const bool called = calls_.is_for(core);
        const bool worked = loop.turn();
        if (worked && work_listener_.load(std::memory_order_relaxed) != nullptr) [[unlikely]] {
            if (const auto* listener = work_listener_.exchange(nullptr)) (*listener)();
        }
        if (called) {
            calls_.answer(core);
        } else if (!worked) {
            loop.rest();
        }
    }
}

void Dataplane::stop() {
    call(all(), [this] { running_ = false; });
}

void Dataplane::set_dedicated_cores(const std::vector<unsigned>& cores) {
    call_each(all(), [&](unsigned core) {
        loop_of(core).set_has_own_core(!cores.empty());
        const CoreMark mark = cores.empty() ? CoreMark::none : mark_of(cores[core]);
        for (Doorbells* client : clients_[core]) client->pages[core].dedicated_core.store(mark);
    });
}

}  // namespace uroce
