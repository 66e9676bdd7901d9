#include "verbs_provider/lifeline.hpp"

#include <fcntl.h>

#include <array>
#include <mutex>
#include <set>

#include "verbs_provider/boundary.hpp"

namespace uroce::provider {
namespace {

std::mutex lifelines_mutex;

// Never destroyed: programs close devices in their exit handlers.
std::set<Lifeline*>& lifelines() {
    static auto& instance = *new std::set<Lifeline*>;
    return instance;
}

}  // namespace

Lifeline::Lifeline() {
    const std::lock_guard lock(lifelines_mutex);
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail(errno);
    nics_end_.reset(ends[0]);
    our_end_.reset(ends[1]);
    lifelines().insert(this);
}

Lifeline::~Lifeline() {
    const std::lock_guard lock(lifelines_mutex);
    lifelines().erase(this);
    our_end_.reset();
}

ForkHandlers Lifeline::fork_handlers() {
    lifelines();
    return {.prepare = [] { lifelines_mutex.lock(); },
            .in_parent = [] { lifelines_mutex.unlock(); },
            .in_child =
                [] {
                    for (Lifeline* lifeline : lifelines()) lifeline->our_end_.reset();
                    lifelines_mutex.unlock();
                }};
}

}  // namespace uroce::provider
