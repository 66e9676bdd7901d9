#include "dpdk_app/dataplane/dataplane.hpp"

#include <sys/eventfd.h>
#include <sys/prctl.h>

#include "common/os/clock.hpp"
#include "common/os/errors.hpp"

namespace uroce {
namespace {

// The default of 50 microseconds is longer than the shortest RNR delays.
constexpr unsigned long timer_slack_ns = 1000;

}  // namespace

Dataplane::Dataplane(EngineConfig config, EngineHost& host, const std::vector<Port*>& queues,
                     unsigned core_count, bool pinned)
    : all_paused_(core_count, AnswerCall{this}),
      call_done_(checked_fd(::eventfd(0, EFD_CLOEXEC), "make an eventfd")) {
    engines_.emplace_back(std::move(config), host);
    while (engines_.size() < core_count)
        engines_.emplace_back(Engine::AnotherCoreOf{engines_.front()});
    for (Engine& engine : engines_) workers_.emplace_back(engine, clients_, fault_plan_, pinned);

    const auto queue_count = static_cast<unsigned>(queues.size());
    assert(queue_count != 0);
    for (unsigned core = 0; core < core_count; ++core) {
        if (core < queue_count) {
            workers_[core].set_port(*queues[core]);
        } else {
            Relay& uplink = join(core, core % queue_count);
            workers_[core].set_port(uplink.first());
            workers_[core % queue_count].add_queueless_core(uplink.second());
        }
        for (unsigned other = 0; other < core; ++other) {
            Relay& relay = join(core, other);
            workers_[core].add_sibling(other, relay.first());
            workers_[other].add_sibling(core, relay.second());
        }
    }
}

Relay& Dataplane::join(unsigned first, unsigned second) {
    return relays_.emplace_back(workers_[first].eventfd(), workers_[second].eventfd());
}

void Dataplane::run(unsigned core) {
    ::prctl(PR_SET_TIMERSLACK, timer_slack_ns);
    Worker& worker = workers_[core];
    while (running_) {
        const bool called = call_.load(std::memory_order_acquire) != nullptr;
        const bool worked = worker.turn();
        if (worked && work_listener_.load(std::memory_order_relaxed) != nullptr) [[unlikely]] {
            if (const auto* listener = work_listener_.exchange(nullptr)) (*listener)();
        }
        if (called) {
            all_paused_.arrive_and_wait();
        } else if (!worked) {
            worker.rest();
        }
    }
}

void Dataplane::stop() {
    call([this](Registry&) { running_ = false; });
}

void Dataplane::call(const std::function<void(Registry&)>& work) {
    call_.store(&work, std::memory_order_release);
    for (const Worker& worker : workers_) ::eventfd_write(worker.eventfd(), 1);
    for (eventfd_t done = 0; done == 0;) ::eventfd_read(call_done_.get(), &done);
    if (call_.load(std::memory_order_acquire) == nullptr && call_error_) {
        std::rethrow_exception(std::exchange(call_error_, nullptr));
    }
}

void Dataplane::AnswerCall::operator()() const noexcept {
    dataplane->now_ = monotonic_now();
    try {
        (*dataplane->call_.load(std::memory_order_relaxed))(dataplane->engines_.front().registry());
    } catch (...) {
        dataplane->call_error_ = std::current_exception();
    }
    dataplane->call_.store(nullptr, std::memory_order_release);
    ::eventfd_write(dataplane->call_done_.get(), 1);
}

void Dataplane::set_faults(const abi::SetFaults& faults) {
    fault_plan_.faults = faults;
    fault_plan_.chosen_frames = 0;
    for (Worker& worker : workers_) worker.instruments().follow_new_plan();
}

void Dataplane::add_capture(std::span<CaptureTap> taps) {
    ++capture_count_;
    for (unsigned i = 0; i < core_count(); ++i) workers_[i].instruments().add(taps[i]);
}

void Dataplane::remove_capture(std::span<CaptureTap> taps) {
    --capture_count_;
    for (unsigned i = 0; i < core_count(); ++i) workers_[i].instruments().remove(taps[i]);
}

Instruments::Totals Dataplane::instrument_counters() {
    Instruments::Totals totals;
    for (Worker& worker : workers_) worker.instruments().add_counters_to(totals);
    return totals;
}

void Dataplane::set_dedicated_cores(const std::vector<unsigned>& cores) {
    for (unsigned i = 0; i < core_count(); ++i) {
        workers_[i].set_has_own_core(!cores.empty());
        const CoreMark core = cores.empty() ? CoreMark::none : mark_of(cores[i]);
        for (Doorbells* client : clients_) client->pages[i].dedicated_core.store(core);
    }
}

}  // namespace uroce
