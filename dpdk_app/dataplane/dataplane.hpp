// A link's dataplane cores, as the control thread sees them.
#pragma once

#include <atomic>
#include <barrier>
#include <deque>
#include <exception>
#include <functional>

#include "dpdk_app/dataplane/relay.hpp"
#include "dpdk_app/dataplane/worker.hpp"

namespace uroce {

class Dataplane final : public Cores {
public:
    // Core i polls queue i. A core that the port has no queue for transmits through one that has.
    Dataplane(EngineConfig config, EngineHost& host, const std::vector<Port*>& queues,
              unsigned core_count, bool pinned);

    unsigned core_count() const override { return static_cast<unsigned>(workers_.size()); }

    // On each core's own thread, until stop().
    void run(unsigned core);

    // ---- For the control thread

    void stop();

    std::unique_ptr<QueuePair> make_qp(const QpSetup& setup) override {
        return engines_.front().registry().transport().make_qp(setup);
    }
    void call(const std::function<void(Registry&)>& work) override;
    // The same for work that is particular to RoCE. The first core's engine speaks for the link.
    void call_engine(const std::function<void(Engine&)>& work) {
        call([&](Registry&) { work(engines_.front()); });
    }
    void wake_on(int fd, unsigned core) override { workers_[core].wake_on(fd); }
    void stop_waking_on(int fd, unsigned core) override { workers_[core].stop_waking_on(fd); }

    // Has `listener` called once, by the next core to move a frame or answer a doorbell. Null
    // cancels that, and after a call() the old listener is no longer running.
    void tell_of_next_work(const std::function<void()>* listener) { work_listener_ = listener; }

    const EngineConfig& config() const { return engines_.front().config(); }
    const FaultPlan& fault_plan() const { return fault_plan_; }
    unsigned capture_count() const { return capture_count_; }

    // ---- Inside call()

    Time now() const override { return now_; }
    void add(Doorbells& doorbells) override { clients_.push_back(&doorbells); }
    void remove(Doorbells& doorbells) override { std::erase(clients_, &doorbells); }
    void set_faults(const abi::SetFaults& faults);
    // A capture has a tap for each core.
    void add_capture(std::span<CaptureTap> taps);
    void remove_capture(std::span<CaptureTap> taps);
    Instruments::Totals instrument_counters();
    // Tells the clients and the workers which cores the dataplane has to itself: all, or none.
    void set_dedicated_cores(const std::vector<unsigned>& cores);

private:
    struct AnswerCall {
        Dataplane* dataplane;
        void operator()() const noexcept;
    };

    Relay& join(unsigned first, unsigned second);

    std::vector<Doorbells*> clients_;
    FaultPlan fault_plan_;
    unsigned capture_count_ = 0;
    std::deque<Engine> engines_;
    std::deque<Worker> workers_;
    std::deque<Relay> relays_;
    Time now_{};
    bool running_ = true;

    std::atomic<const std::function<void(Registry&)>*> call_{nullptr};
    std::atomic<const std::function<void()>*> work_listener_{nullptr};
    std::barrier<AnswerCall> all_paused_;
    std::exception_ptr call_error_;
    UniqueFd call_done_;
};

}  // namespace uroce
