// Carries messages from the dataplane to the control thread.
#pragma once

#include <mutex>
#include <vector>

#include "common/os/event_loop.hpp"

namespace uroce {

template <typename Message>
class Inbox {
public:
    explicit Inbox(EventLoop& loop) : alarm_(loop, [this] { deliver(); }) {
        waiting_.reserve(capacity);
        delivering_.reserve(capacity);
    }

    // On any of the dataplane's threads. It never allocates: a flood overflows, and senders retry.
    // Half of the room is kept for messages that are `vital`.
    void push(const Message& message, bool vital = true) {
        {
            const std::scoped_lock lock(mutex_);
            if (waiting_.size() >= (vital ? capacity : capacity / 2)) {
                ++overflows_;
                return;
            }
            waiting_.push_back(message);
            if (waiting_.size() > 1) return;
        }
        alarm_.ring_now();
    }

    std::uint64_t overflows() {
        const std::scoped_lock lock(mutex_);
        return overflows_;
    }

    // Called on the control thread.
    std::function<void(const std::vector<Message>&)> on_arrival;

private:
    static constexpr std::size_t capacity = 4096;

    void deliver() {
        delivering_.clear();
        {
            const std::scoped_lock lock(mutex_);
            waiting_.swap(delivering_);
        }
        if (on_arrival) on_arrival(delivering_);
    }

    std::mutex mutex_;
    std::vector<Message> waiting_;
    std::uint64_t overflows_ = 0;
    std::vector<Message> delivering_;
    Alarm alarm_;
};

}  // namespace uroce
