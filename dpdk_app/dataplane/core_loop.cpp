#include "dpdk_app/dataplane/core_loop.hpp"

#include <rte_pause.h>
#include <sched.h>

#include "common/os/clock.hpp"
#include "common/os/errors.hpp"

namespace uroce {
namespace {

// A thread that lends the NIC its core may have other things to poll.
constexpr Time longest_loan = std::chrono::microseconds(200);

}  // namespace

CoreLoop::CoreLoop(unsigned core, const std::vector<Doorbells*>& clients, bool pinned)
    : idle_(pinned),
      core_(core),
      clients_(clients),
      pollers_(clients, core),
      epoll_(checked_fd(::epoll_create1(EPOLL_CLOEXEC), "make an epoll set")),
      eventfd_(checked_fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an eventfd")) {
    wake_on(eventfd_.get());
}

// Sleepers are woken when the work runs out, since each waking costs as much as several packets.
void CoreLoop::end_turn(bool worked, CoreMark peer) {
    if (worked) idle_.note_work(now_);
    tell_news();
    const bool loan_is_over = now_ - all_woken_at_ >= longest_loan;
    if (loan_is_over) all_woken_at_ = now_;
    if (!worked || loan_is_over) pollers_.wake(loan_is_over);
    if (!worked && idle_.should_take_census(now_) &&
        idle_.should_move(pollers_.take_census(), now_))
        move_to_another_core();
    if (idle_.stays_awake(now_)) pollers_.announce({this_core(), peer, idle_.is_streaming(now_)});
}

void CoreLoop::rest() {
    switch (idle_.choose(now_)) {
        case IdlePolicy::Action::spin:
            return rte_pause();
        case IdlePolicy::Action::block:
            if (may_block()) return block();
            [[fallthrough]];
        case IdlePolicy::Action::yield:
            ::sched_yield();
            return idle_.note_yield(now_, monotonic_now());
    }
}

// Set the flags, fence, and look again: whoever missed a flag has left work that we will see.
void CoreLoop::block() {
    pollers_.announce({});
    for (const Doorbells* client : clients_)
        page_of(*client).asleep.store(1, std::memory_order_relaxed);
    Time longest = prepare_to_block();
    std::atomic_thread_fence(std::memory_order_seq_cst);
    for (const Doorbells* client : clients_) {
        if (page_of(*client).doorbells.rung()) longest = {};
    }
    resume(longest > Time{} ? take_events(longest) : std::span<const epoll_event>());
    for (const Doorbells* client : clients_)
        page_of(*client).asleep.store(0, std::memory_order_relaxed);
}

std::span<const epoll_event> CoreLoop::take_events(Time longest) {
    const timespec timeout = to_timespec(longest);
    const int count = ::epoll_pwait2(epoll_.get(), events_.data(), static_cast<int>(events_.size()),
                                     longest == never ? nullptr : &timeout, nullptr);
    return std::span(events_).first(std::max(count, 0));
}

void CoreLoop::watch(int fd, std::uint32_t events, void* subject) {
    epoll_event event{events | EPOLLET, {subject}};
    if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0)
        throw_errno("watch a descriptor");
}

void CoreLoop::stop_waking_on(int fd) {
    ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
}

}  // namespace uroce
