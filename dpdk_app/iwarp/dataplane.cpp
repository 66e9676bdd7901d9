#include "dpdk_app/iwarp/dataplane.hpp"

#include "common/os/entropy.hpp"

namespace uroce::iwarp {

TcpDataplane::TcpDataplane(unsigned core_count, bool pinned, EventLoop& loop)
    : Dataplane(core_count),
      registry_(unguessable_number(), unguessable_number),
      has_endings_(loop, [this] { deliver_endings(); }) {
    for (unsigned core = 0; core < core_count; ++core) {
        workers_.emplace_back(registry_, clients_of(core), pinned, [this](Ending ending) {
            const std::scoped_lock lock(endings_mutex_);
            endings_.push_back(std::move(ending));
            if (endings_.size() == 1) has_endings_.ring_now();
        });
    }
}

void TcpDataplane::deliver_endings() {
    std::unique_lock lock(endings_mutex_);
    std::vector<Ending> endings = std::exchange(endings_, {});
    lock.unlock();
    for (Ending& ending : endings) on_ending(std::move(ending));
}

NamedCounters TcpDataplane::counters() {
    std::vector<Counters> parts(core_count());
    call_each(all(), [&](unsigned core) { parts[core] = workers_[core].counters(); });
    NamedCounters totals;
    for (const auto& [name, member] : counter_names) {
        std::uint64_t& total = totals.emplace_back(name, 0).second;
        for (const Counters& part : parts) total += part.*member;
    }
    return totals;
}

}  // namespace uroce::iwarp
