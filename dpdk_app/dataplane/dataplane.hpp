// A link's dataplane cores, as the control thread sees them. Each transport gives them their loops.
#pragma once

#include <atomic>
#include <functional>

#include "dpdk_app/dataplane/calls.hpp"
#include "dpdk_app/dataplane/core_loop.hpp"

namespace uroce {

class Dataplane : public Cores {
public:
    unsigned core_count() const final { return static_cast<unsigned>(clients_.size()); }

    // On each core's own thread, until stop().
    void run(unsigned core);

    // ---- For the control thread

    void stop();

    void call(CoreSet cores, const std::function<void()>& work) final {
        calls_.make(cores, Calls::Way::together, [&](unsigned /*core*/) { work(); });
    }
    void call_each(CoreSet cores, const Calls::Work& work) final {
        calls_.make(cores, Calls::Way::apart, work);
    }
    void wake_on(int fd, unsigned core) final { loop_of(core).wake_on(fd); }
    void stop_waking_on(int fd, unsigned core) final { loop_of(core).stop_waking_on(fd); }

    // Has `listener` called once, by the next core to move a frame or answer a doorbell. Null
    // cancels that, and after a call() of all the cores the old listener is no longer running.
    void tell_of_next_work(const std::function<void()>* listener) { work_listener_ = listener; }

    // Tells the clients and the loops which cores the dataplane has to itself: all, or none.
    void set_dedicated_cores(const std::vector<unsigned>& cores);

    // ---- Inside call_each()

    void add(Doorbells& doorbells, unsigned core) final { clients_[core].push_back(&doorbells); }
    void remove(Doorbells& doorbells, unsigned core) final {
        std::erase(clients_[core], &doorbells);
    }

protected:
    explicit Dataplane(unsigned core_count) : clients_(core_count) {}
    ~Dataplane() = default;

    virtual CoreLoop& loop_of(unsigned core) = 0;
    const std::vector<Doorbells*>& clients_of(unsigned core) const { return clients_[core]; }

private:
    std::vector<std::vector<Doorbells*>> clients_;  // each core has its own list
    bool running_ = true;
    std::atomic<const std::function<void()>*> work_listener_{nullptr};
    Calls calls_{[this](unsigned core) { loop_of(core).wake(); }};
};

}  // namespace uroce
