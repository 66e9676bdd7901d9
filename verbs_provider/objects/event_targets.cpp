#include "verbs_provider/objects/event_targets.hpp"

#include "verbs_provider/boundary.hpp"

namespace uroce::provider {

void EventTargets::add(abi::Handle handle, void* object) {
    const std::lock_guard lock(mutex_);
    targets_.emplace(handle, Target{.object = object});
}

void* EventTargets::claim(abi::Handle handle) {
    std::unique_lock lock(mutex_);
    auto found = targets_.find(handle);
    while (found != targets_.end() && found->second.being_destroyed) {
        attempt([&] { changed_.wait(lock); });
        found = targets_.find(handle);
    }
    if (found == targets_.end()) return nullptr;
    ++found->second.unacknowledged;
    return found->second.object;
}

void EventTargets::acknowledge(abi::Handle handle, std::uint32_t events) {
    const std::lock_guard lock(mutex_);
    const auto found = targets_.find(handle);
    if (found == targets_.end()) return;
    found->second.unacknowledged -= events;
    changed_.notify_all();
}

void EventTargets::remove(abi::Handle handle, const std::function<void()>& destroy) {
    std::unique_lock lock(mutex_);
    Target& target = targets_.at(handle);
    changed_.wait(lock, [&] { return target.unacknowledged <= 0; });
    target.being_destroyed = true;
    lock.unlock();
    const int error = attempt(destroy);
    lock.lock();
    target.being_destroyed = false;
    if (error == 0) targets_.erase(handle);
    changed_.notify_all();
    require(error == 0, error);
}

}  // namespace uroce::provider
