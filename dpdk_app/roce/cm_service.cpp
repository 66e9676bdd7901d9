#include "dpdk_app/roce/cm_service.hpp"

#include "common/os/entropy.hpp"
#include "dpdk_app/link.hpp"

namespace uroce {

RoceCmService::RoceCmService(Link& link, RoceDataplane& dataplane, ManagementQp& qp,
                             EventLoop& loop)
    : CmService(link),
      dataplane_(dataplane),
      qp_(qp),
      manager_(*this, *this, link.describe(), Randomness(0, unguessable_number)),
      timeout_(loop, [this] {
          manager_.handle_timeout(monotonic_now());
          flush();
      }) {
    manager_.remember_listeners_in(closed_listeners_);
    qp_.connection_manager = [this](std::span<const ManagementDatagram> arrived) {
        const Time now = monotonic_now();
        for (const ManagementDatagram& datagram : arrived) manager_.handle(datagram, now);
        flush();
    };
}

RoceCmService::~RoceCmService() {
    qp_.connection_manager = nullptr;
}

Reachability RoceCmService::resolve(const AddressPair& pair) {
    Reachability answer{};
    dataplane_.call_first_engine(
        [&](Engine& engine) { answer = engine.resolve(pair, monotonic_now()); });
    return answer;
}

void RoceCmService::flush() {
    qp_.send(outbox_);
    timeout_.set(manager_.next_deadline());
}

}  // namespace uroce
