// The CQs, QPs and SRQs that events can name. An object outlives every event that the program has
// got for it and not yet acknowledged.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <unordered_map>

#include "host_abi/control.hpp"

namespace uroce::provider {

class EventTargets {
public:
    void add(abi::Handle handle, void* object);
    // Counts one event and returns its object, or null if that was destroyed in the meantime.
    void* claim(abi::Handle handle);
    void acknowledge(abi::Handle handle, std::uint32_t events);
    // Waits for the acknowledgements that are due, since an event's handler may use the object's
    // rings, and only then calls `destroy`. If that throws, the object stays.
    void remove(abi::Handle handle, const std::function<void()>& destroy);

private:
    struct Target {
        void* object;
        std::int64_t unacknowledged;
        bool being_destroyed;
    };

    std::mutex mutex_;
    std::condition_variable changed_;
    std::unordered_map<abi::Handle, Target> targets_;
};

}  // namespace uroce::provider
