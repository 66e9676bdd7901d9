#include "dpdk_app/dataplane/dataplane.hpp"

#include <rte_pause.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include "dpdk_app/system/clock.hpp"
#include "dpdk_app/system/errors.hpp"

namespace uroce {
namespace {

// After a stall, the ACKs that would stop a timer may be waiting behind this many full bursts.
constexpr unsigned max_bursts_before_timers = 64;

// Since Linux 6.12, a thread that asks for a short slice preempts others when it is woken.
void ask_for_prompt_wakeups() {
    struct {
        std::uint32_t size, policy;
        std::uint64_t flags;
        std::int32_t nice;
        std::uint32_t priority;
        std::uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes{};
    if (::syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) == 0 &&
        attributes.policy == SCHED_OTHER) {
        attributes.runtime_ns = getenv("X_SLICE") ? atol(getenv("X_SLICE")) : 0;
        ::syscall(SYS_sched_setattr, 0, &attributes, 0);
    }
    ::prctl(PR_SET_TIMERSLACK, 1000UL);
}

}  // namespace

Dataplane::Dataplane(EngineConfig config, EngineHost& host, Port& port, bool pinned)
    : engine_(std::move(config), host),
      port_(port),
      idle_(pinned),
      epoll_(checked_fd(::epoll_create1(EPOLL_CLOEXEC), "make an epoll set")),
      call_eventfd_(checked_fd(::eventfd(0, EFD_CLOEXEC), "make an eventfd")),
      call_done_(checked_fd(::eventfd(0, EFD_CLOEXEC), "make an eventfd")) {
    wake_on(call_eventfd_.get());
}

void Dataplane::run() {
    ask_for_prompt_wakeups();
    while (running_) {
        const bool called = call_.load(std::memory_order_acquire) != nullptr;
        now_ = monotonic_now();
        const bool worked = turn();
        if (worked) idle_.note_work(now_);
        if (called) {
            answer_call();
        } else if (!worked) {
            rest();
        }
    }
}

bool Dataplane::turn() {
    bool worked = receive();
    worked |= answer_doorbells();
    if (now_ >= engine_.next_deadline() && full_bursts_ % max_bursts_before_timers == 0) {
        engine_.handle_timeouts(now_);
    }
    worked |= transmit();
    return worked;
}

bool Dataplane::receive() {
    const std::span<const Frame> frames = port_.receive();
    full_bursts_ = frames.size() == burst_frames ? full_bursts_ + 1 : 0;
    if (frames.empty()) return false;
    engine_.handle_frames(frames, now_);
    port_.release_received();
    return true;
}

bool Dataplane::answer_doorbells() {
    bool any = false;
    for (Doorbells* client : doorbells_) {
        if (!client->page->doorbells.rung()) continue;
        any = true;
        client->page->doorbells.drain([&](std::uint32_t slot) {
            if (slot < client->qps.size() && client->qps[slot] != nullptr) {
                engine_.handle_doorbell(*client->qps[slot], now_);
            }
        });
    }
    return any;
}

bool Dataplane::transmit() {
    if (!engine_.wants_to_transmit()) return false;
    const std::span<Frame> buffers = port_.transmit_buffers();
    if (buffers.empty()) return false;
    port_.transmit(engine_.poll_frames(buffers, now_));
    return true;
}

void Dataplane::rest() {
    switch (idle_.choose(now_)) {
        case IdlePolicy::Action::spin:
            return rte_pause();
        case IdlePolicy::Action::yield:
            ::sched_yield();
            return idle_.note_yield(now_, monotonic_now());
        case IdlePolicy::Action::block:
            return block();
    }
}

// Set the flags, fence, and look again: whoever missed a flag has left work that we will see.
void Dataplane::block() {
    for (Doorbells* client : doorbells_) client->page->asleep.store(1, std::memory_order_relaxed);
    Time longest = port_.prepare_to_block(engine_.wants_to_transmit(), idle_.idle_for(now_));
    std::atomic_thread_fence(std::memory_order_seq_cst);
    for (const Doorbells* client : doorbells_) {
        if (client->page->doorbells.rung()) longest = {};
    }
    if (engine_.next_deadline() != never)
        longest = std::min(longest, engine_.next_deadline() - now_);

    if (longest > Time{}) {
        std::array<epoll_event, 16> events;
        const timespec timeout = to_timespec(longest);
        ::epoll_pwait2(epoll_.get(), events.data(), events.size(),
                       longest == never ? nullptr : &timeout, nullptr);
    }
    port_.resume();
    for (Doorbells* client : doorbells_) client->page->asleep.store(0, std::memory_order_relaxed);
}

void Dataplane::stop() {
    call([this](Engine&) { running_ = false; });
}

void Dataplane::call(const std::function<void(Engine&)>& work) {
    call_.store(&work, std::memory_order_release);
    ::eventfd_write(call_eventfd_.get(), 1);
    for (eventfd_t done = 0; done == 0;) ::eventfd_read(call_done_.get(), &done);
    if (call_.load(std::memory_order_acquire) == nullptr && call_error_) {
        std::rethrow_exception(std::exchange(call_error_, nullptr));
    }
}

void Dataplane::answer_call() {
    try {
        (*call_.load(std::memory_order_relaxed))(engine_);
    } catch (...) {
        call_error_ = std::current_exception();
    }
    call_.store(nullptr, std::memory_order_release);
    ::eventfd_write(call_done_.get(), 1);
}

void Dataplane::wake_on(int eventfd) {
    epoll_event event{EPOLLIN | EPOLLET, {}};
    if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, eventfd, &event) != 0)
        throw_errno("watch an eventfd");
}

void Dataplane::stop_waking_on(int eventfd) {
    ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, eventfd, nullptr);
}

void Dataplane::set_dedicated_core(std::int32_t core) {
    idle_.set_has_own_core(core != abi::DoorbellPage::no_core);
    for (Doorbells* client : doorbells_) client->page->dedicated_core.store(core);
}

}  // namespace uroce
