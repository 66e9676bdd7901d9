#include "common/os/event_loop.hpp"

#include <sys/timerfd.h>

#include "common/os/clock.hpp"
#include "common/os/errors.hpp"

namespace uroce {

EventLoop::EventLoop() : epoll_(checked_fd(::epoll_create1(EPOLL_CLOEXEC), "make an epoll set")) {}

void EventLoop::run() {
    while (running_) handle_one_event();
}

// One at a time, because a handler may remove the watches that other events are for.
void EventLoop::handle_one_event() {
    epoll_event event{};
    if (::epoll_wait(epoll_.get(), &event, 1, -1) != 1) return;
    if (before_each_event) before_each_event();
    const std::shared_ptr<Handler> handler = handlers_.at(event.data.fd);
    (*handler)();
}

Watch::Watch(EventLoop& loop, UniqueFd fd, EventLoop::Handler handler, std::uint32_t events)
    : loop_(loop), fd_(std::move(fd)) {
    epoll_event event{events, {.fd = fd_.get()}};
    if (::epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_ADD, fd_.get(), &event) != 0) {
        throw_errno("watch a descriptor");
    }
    loop_.handlers_[fd_.get()] = std::make_shared<EventLoop::Handler>(std::move(handler));
}

UniqueFd Watch::release() {
    if (fd_) ::epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_DEL, fd_.get(), nullptr);
    loop_.handlers_.erase(fd_.get());
    return std::move(fd_);
}

void Watch::wait_for(std::uint32_t events) {
    epoll_event event{events, {.fd = fd_.get()}};
    ::epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_MOD, fd_.get(), &event);
}

Alarm::Alarm(EventLoop& loop, EventLoop::Handler handler)
    : watch_(
          loop,
          checked_fd(::timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC), "make a timer"),
          [this, handler = std::move(handler)] {
              std::uint64_t expirations = 0;
              if (::read(watch_.fd(), &expirations, sizeof expirations) > 0) handler();
          }) {}

void Alarm::set(Time deadline) {
    itimerspec setting{};
    if (deadline != never) setting.it_value = to_timespec(std::max(deadline, Time{1}));
    ::timerfd_settime(watch_.fd(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

}  // namespace uroce
