#include "dpdk_app/roce/dataplane.hpp"

#include <thread>

#include "common/os/clock.hpp"

namespace uroce {

RoceDataplane::RoceDataplane(EngineConfig config, EngineHost& host,
                             const std::vector<Port*>& queues, unsigned core_count, bool pinned)
    : Dataplane(core_count) {
    config.moves_qps = core_count > 1 && queues.size() == core_count;
    engines_.emplace_back(std::move(config), host);
    while (engines_.size() < core_count)
        engines_.emplace_back(Engine::AnotherCoreOf{engines_.front()});
    for (Engine& engine : engines_)
        workers_.emplace_back(engine, clients_of(engine.core()), fault_plan_, pinned);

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

Relay& RoceDataplane::join(unsigned first, unsigned second) {
    return relays_.emplace_back(workers_[first].eventfd(), workers_[second].eventfd());
}

// Only the two cores wait for each other. Frames that they have handed over are received first, so
// that the later ones cannot overtake them.
void RoceDataplane::settle(const std::vector<Stray>& strays) {
    std::map<std::pair<unsigned, unsigned>, std::vector<QueuePair*>> moves;
    for (const Stray& stray : strays) {
        QueuePair* qp = registry().find_qp(stray.qp);
        if (qp != nullptr && qp->core != stray.core) moves[{qp->core, stray.core}].push_back(qp);
    }
    for (const auto& move : moves) {
        const unsigned giver = move.first.first, taker = move.first.second;
        call(only_core(giver) | only_core(taker), [&] {
            workers_[giver].receive_all_from(taker);
            workers_[taker].receive_all_from(giver);
            const Time now = monotonic_now();
            for (QueuePair* qp : move.second) engines_[giver].give(*qp, engines_[taker], now);
        });
    }
}

// Only this thread's calls hold a QP. The margin covers a tick of the timer that ends the hold.
void RoceDataplane::await_voice(QueuePair& qp) {
    constexpr Time margin = std::chrono::microseconds(50);
    while (as_roce(qp).pacer.is_held(monotonic_now() - margin)) std::this_thread::sleep_for(margin);
}

void RoceDataplane::set_faults(const abi::SetFaults& faults) {
    fault_plan_.faults = faults;
    fault_plan_.chosen_frames = 0;
    for (Worker& worker : workers_) worker.instruments().follow_new_plan();
}

void RoceDataplane::add_capture(std::span<CaptureTap> taps) {
    ++capture_count_;
    for (unsigned i = 0; i < core_count(); ++i) workers_[i].instruments().add(taps[i]);
}

void RoceDataplane::remove_capture(std::span<CaptureTap> taps) {
    --capture_count_;
    for (unsigned i = 0; i < core_count(); ++i) workers_[i].instruments().remove(taps[i]);
}

RoceDataplane::Totals RoceDataplane::counters() {
    std::vector<Totals> parts(core_count());
    call_each(all(), [&](unsigned core) {
        parts[core].engines = engines_[core].counters();
        workers_[core].instruments().add_counters_to(parts[core].instruments);
    });
    Totals totals;
    for (const Totals& part : parts) {
        totals.engines += part.engines;
        for (const auto& [name, count] : part.instruments) totals.instruments[name] += count;
    }
    return totals;
}

}  // namespace uroce
