// What the poll loop of a dataplane core does under any transport: it answers the clients'
// doorbells, looks after their pollers, and rests when it has no work.
#pragma once

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <vector>

#include "common/os/unique_fd.hpp"
#include "dpdk_app/dataplane/idle_policy.hpp"

namespace uroce {

class CoreLoop {
public:
    virtual ~CoreLoop() = default;

    // ---- On its own thread

    // Does all that is due, and says whether that was anything.
    virtual bool turn() = 0;
    void rest();
    void set_has_own_core(bool has_own_core) { idle_.set_has_own_core(has_own_core); }

    // ---- From any thread

    // Writing to it ends the loop's blocking.
    int eventfd() const { return eventfd_.get(); }
    void wake() const { ::eventfd_write(eventfd(), 1); }
    // The same for any descriptor that becomes readable. Nobody need ever read it.
    void wake_on(int fd) { watch(fd, EPOLLIN, nullptr); }
    void stop_waking_on(int fd);

protected:
    CoreLoop(unsigned core, const std::vector<Doorbells*>& clients, bool pinned);

    // False while there may be work for which nothing would wake it.
    virtual bool may_block() const = 0;
    // Arranges to be woken for the transport's work, and returns how long the loop may block.
    virtual Time prepare_to_block() = 0;
    virtual void resume(std::span<const epoll_event> events) = 0;

    template <typename Engine>
    bool answer_doorbells(Engine& engine);
    void tell_news() { idle_.note_news(pollers_.tell_news(), now_); }
    // `peer` is where the other end of a cable runs.
    void end_turn(bool worked, CoreMark peer);

    // Events are edge-triggered, and those that only wake the loop have no `subject`.
    void watch(int fd, std::uint32_t events, void* subject);
    std::span<const epoll_event> take_events(Time longest);

    IdlePolicy idle_;
    Time now_{};

private:
    // For one client in one turn, so that a client that fills deep queues of failed QPs does not
    // hold up the others.
    static constexpr std::uint32_t max_flushed_requests = 4096;

    abi::DoorbellPage& page_of(const Doorbells& client) const { return client.pages[core_]; }
    void block();

    const unsigned core_;
    const std::vector<Doorbells*>& clients_;
    Pollers pollers_;
    Time all_woken_at_{};
    UniqueFd epoll_;
    UniqueFd eventfd_;
    std::array<epoll_event, 32> events_{};
};

template <typename Engine>
bool CoreLoop::answer_doorbells(Engine& engine) {
    bool any = false;
    for (const Doorbells* client : clients_) {
        abi::DoorbellBitmap& doorbells = page_of(*client).doorbells;
        if (!doorbells.rung()) continue;
        any = true;
        std::uint32_t flushed = 0;
        doorbells.drain([&](std::uint32_t slot) {
            QueuePair* qp = client->qps.find(slot);
            if (qp == nullptr || qp->core != core_) return;
            if (flushed >= max_flushed_requests) return doorbells.ring(slot);
            flushed += engine.handle_doorbell(*qp, now_);
        });
    }
    if (any) idle_.note_doorbell();
    return any;
}

}  // namespace uroce
