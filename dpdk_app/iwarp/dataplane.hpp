// The cores of an iWARP link. A socket is given to its QP's core once the greetings are over, and
// comes back when its stream ends.
#pragma once

#include <deque>
#include <mutex>

#include "common/os/event_loop.hpp"
#include "dpdk_app/dataplane/dataplane.hpp"
#include "dpdk_app/iwarp/worker.hpp"

namespace uroce::iwarp {

class TcpDataplane final : public Dataplane {
public:
    TcpDataplane(unsigned core_count, bool pinned, EventLoop& loop);

    Registry& registry() override { return registry_; }
    void await_voice(QueuePair& /*qp*/) override {}  // no QP moves

    // Runs `work` between two of that core's turns.
    void call_worker(unsigned core, const std::function<void(Worker&)>& work) {
        call(only_core(core), [&] { work(workers_[core]); });
    }
    NamedCounters counters();

    // Called on the control thread.
    std::function<void(Ending)> on_ending;

private:
    CoreLoop& loop_of(unsigned core) override { return workers_[core]; }
    void deliver_endings();

    Registry registry_;
    std::deque<Worker> workers_;
    // Unlike an Inbox, this loses nothing. It holds at most one for each socket.
    std::mutex endings_mutex_;
    std::vector<Ending> endings_;
    Alarm has_endings_;
};

}  // namespace uroce::iwarp
