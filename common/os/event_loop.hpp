// The control thread's loop: it waits on descriptors and calls their handlers.
#pragma once

#include <sys/epoll.h>

#include <functional>
#include <memory>
#include <unordered_map>

#include "common/base/time.hpp"
#include "common/os/unique_fd.hpp"

namespace uroce {

class EventLoop {
public:
    using Handler = std::function<void()>;

    EventLoop();

    void run();
    void handle_one_event();
    void stop() { running_ = false; }

    Handler before_each_event;

private:
    friend class Watch;

    UniqueFd epoll_;
    std::unordered_map<int, std::shared_ptr<Handler>> handlers_;
    bool running_ = true;
};

// Owns a descriptor, and calls a handler while it is ready. The handler may destroy its Watch.
class Watch {
public:
    Watch(EventLoop& loop, UniqueFd fd, EventLoop::Handler handler, std::uint32_t events = EPOLLIN);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch() { release(); }

    // Stops watching, and gives the descriptor back.
    UniqueFd release();
    int fd() const { return fd_.get(); }
    // From any thread.
    void wait_for(std::uint32_t events);

private:
    EventLoop& loop_;
    UniqueFd fd_;
};

// Calls a handler once at a time that is set, and can be set again, from any thread.
class Alarm {
public:
    Alarm(EventLoop& loop, EventLoop::Handler handler);

    // `never` cancels it.
    void set(Time deadline);
    void ring_now() { set(Time{1}); }

private:
    Watch watch_;
};

}  // namespace uroce
