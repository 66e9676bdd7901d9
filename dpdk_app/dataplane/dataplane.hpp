// The poll loop that joins a port, the engine and the clients' doorbells.
#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <vector>

#include "dpdk_app/dataplane/idle_policy.hpp"
#include "dpdk_app/ports/port.hpp"
#include "host_abi/doorbell.hpp"
#include "host_abi/unique_fd.hpp"
#include "roce_engine/engine.hpp"

namespace uroce {

// One open device's doorbells, and the QPs that they stand for.
struct Doorbells {
    abi::DoorbellPage* page = nullptr;
    std::vector<QueuePair*> qps;  // by slot
};

class Dataplane {
public:
    Dataplane(EngineConfig config, EngineHost& host, Port& port, bool pinned);

    // On the dataplane's thread, until stop().
    void run();

    // ---- For the control thread

    void stop();

    // Runs `work` on the dataplane's thread and waits for it. It runs between two turns, when no
    // frame or copy is in flight, and after a turn that saw every doorbell rung before the call.
    void call(const std::function<void(Engine&)>& work);

    // Makes writes to an eventfd end the dataplane's blocking. Nobody need ever read it.
    void wake_on(int eventfd);
    void stop_waking_on(int eventfd);

    const EngineConfig& config() const { return engine_.config(); }

    // ---- Inside call()

    Time now() const { return now_; }
    void add(Doorbells& doorbells) { doorbells_.push_back(&doorbells); }
    void remove(Doorbells& doorbells) { std::erase(doorbells_, &doorbells); }
    // Tells the clients, and the idle policy, whether the dataplane has a core to itself.
    void set_dedicated_core(std::int32_t core);

private:
    bool turn();
    bool receive();
    bool answer_doorbells();
    bool transmit();
    void answer_call();
    void rest();
    void block();

    Engine engine_;
    Port& port_;
    IdlePolicy idle_;
    std::vector<Doorbells*> doorbells_;
    Time now_{};
    unsigned full_bursts_ = 0;
    bool running_ = true;

    UniqueFd epoll_;
    UniqueFd call_eventfd_;
    std::atomic<const std::function<void(Engine&)>*> call_{nullptr};
    std::exception_ptr call_error_;
    UniqueFd call_done_;
};

}  // namespace uroce
