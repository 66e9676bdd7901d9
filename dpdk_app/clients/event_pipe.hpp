// Carries events to a client, which can poll, block or not as it likes. The NIC never blocks on it:
// what the pipe has no room for waits here. Any thread may push.
#pragma once

#include <deque>
#include <mutex>
#include <span>
#include <unordered_set>

#include "common/os/event_loop.hpp"
#include "host_abi/control.hpp"

namespace uroce {

class EventPipe {
public:
    // `reader` receives the end to pass to the client.
    EventPipe(EventLoop& loop, UniqueFd& reader);

    void push(const abi::Event& event);
    // Takes back the unread events of an object that has been destroyed.
    void withdraw(abi::Handle object);

private:
    bool is_withdrawn(const abi::Event& event) const { return withdrawn_.contains(event.object); }
    // Returns those that the pipe had no room for.
    std::span<const abi::Event> write(std::span<const abi::Event> events);
    void write_backlog();

    std::mutex mutex_;
    std::deque<abi::Event> backlog_;
    std::unordered_set<abi::Handle> withdrawn_;  // whose events may still be in the backlog
    Watch pipe_;
};

}  // namespace uroce
