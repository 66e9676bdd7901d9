#include "verbs_provider/memory/unmap_watch.hpp"

#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <memory>
#include <mutex>

namespace uroce::provider {

// This process's watches. An allocator may wait for the lock, so its holder must not call one.
struct WatchList {
    void lock() {
        ++depth_of_this_thread;
        mutex.lock();
    }
    void unlock() {
        mutex.unlock();
        --depth_of_this_thread;
    }

    // A forked child inherits the list, with its lock in any state, but not the regions.
    bool is_of_this_process() const { return process == ::getpid(); }

    // Ranges of one size class that overlap `range` all start within a known distance before it.
    template <typename Visitor>
    void for_each_overlapping(AddressRange range, Visitor&& visit) {
        for (auto next = index.begin(); next != index.end();) {
            const unsigned size_bits = next->first.first;
            const std::uintptr_t longest = UINTPTR_MAX >> (64 - size_bits);
            const std::uintptr_t earliest = range.start - std::min(range.start, longest);
            const UnmapWatch::Index::key_type limit{size_bits, range.end};
            for (auto entry = index.lower_bound({size_bits, earliest});
                 entry != index.end() && entry->first < limit; ++entry) {
                if (entry->second->remaining_.overlaps(range)) visit(*entry->second);
            }
            next = index.lower_bound({size_bits + 1, 0});
        }
    }

    // The lock is released during the request, so that a suspended link holds up no other thread.
    void tell_of_loss(UnmapWatch& watch, AddressRange lost) {
        const bool was_plain = watch.is_plain_;
        ++watch.revocations_under_way_;
        mutex.unlock();
        watch.nic_.revoke({watch.region_, lost.start, lost.size()});
        if (was_plain) watch.on_disturbance_();
        mutex.lock();
        watch.is_plain_ = false;
        --watch.revocations_under_way_;
    }

    void disturb(UnmapWatch& watch) {
        if (watch.is_plain_) tell_of_loss(watch, {});
    }

    void revoke(UnmapWatch& watch, AddressRange range) {
        AddressRange& remaining = watch.remaining_;
        const AddressRange lost = remaining.within(range);
        watch.has_lost_memory_ = true;
        tell_of_loss(watch, lost);
        if (!lost.overlaps(remaining)) return;
        if (lost.start <= remaining.start) {
            remaining.start = lost.end;
        } else if (lost.end >= remaining.end) {
            remaining.end = lost.start;
        }
    }

    [[gnu::tls_model("initial-exec")]] static inline thread_local unsigned depth_of_this_thread = 0;

    const pid_t process = ::getpid();
    std::mutex mutex;
    UnmapWatch::Index index;
};

namespace {

// Never destroyed: programs unmap and deregister in their exit handlers.
std::atomic<WatchList*> current_list = nullptr;

WatchList& list_of_this_process() {
    WatchList* list = current_list;
    while (list == nullptr || !list->is_of_this_process()) {
        auto fresh = std::make_unique<WatchList>();
        if (current_list.compare_exchange_strong(list, fresh.get())) return *fresh.release();
    }
    return *list;
}

// A signal handler that has interrupted the holder of the lock cannot wait for it.
template <typename Visitor>
void for_each_watch_on(AddressRange range, Visitor&& visit) {
    WatchList* list = current_list;
    if (list == nullptr || range.empty() || WatchList::depth_of_this_thread != 0 ||
        !list->is_of_this_process()) {
        return;
    }
    const int error = errno;
    const std::lock_guard lock(*list);
    list->for_each_overlapping(range, [&](UnmapWatch& watch) { visit(*list, watch); });
    errno = error;
}

}  // namespace

UnmapWatch::UnmapWatch(AddressRange range, const Lifeline& nic, abi::Handle region,
                       std::function<void()> on_disturbance)
    : remaining_(range),
      nic_(nic),
      region_(region),
      on_disturbance_(std::move(on_disturbance)),
      list_(list_of_this_process()) {
    Index allocated{{{std::bit_width(range.size() | 1), range.start}, this}};
    const std::lock_guard lock(list_);
    place_ = list_.index.insert(allocated.extract(allocated.begin()));
}

UnmapWatch::~UnmapWatch() {
    if (!list_.is_of_this_process()) return;
    Index::node_type freed_after_unlocking;
    std::unique_lock lock(list_);
    while (revocations_under_way_ != 0) {
        lock.unlock();
        ::sched_yield();
        lock.lock();
    }
    freed_after_unlocking = list_.index.extract(place_);
}

bool UnmapWatch::has_lost_memory() const {
    const std::lock_guard lock(list_);
    return has_lost_memory_;
}

bool is_watched(AddressRange range) {
    bool found = false;
    for_each_watch_on(range, [&](WatchList& /*list*/, UnmapWatch& /*watch*/) { found = true; });
    return found;
}

void revoke_regions_in(AddressRange range) {
    for_each_watch_on(range,
                      [&](WatchList& list, UnmapWatch& watch) { list.revoke(watch, range); });
}

void disturb_regions_in(AddressRange range) {
    for_each_watch_on(range, [](WatchList& list, UnmapWatch& watch) { list.disturb(watch); });
}

}  // namespace uroce::provider
