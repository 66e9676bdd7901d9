#include "dpdk_app/management/management_qp.hpp"

#include "dpdk_app/roce/link.hpp"
#include "roce_engine/management/mad_header.hpp"

namespace uroce {
namespace {

// The dataplane transmits between two calls, so its short queue takes any number in such steps.
constexpr std::size_t datagrams_per_call = 32;

bool is_for_connection_manager(const ManagementDatagram& datagram) {
    return mad::Header(datagram.mad.data()).is_for_connection_manager();
}

}  // namespace

ManagementQp::ManagementQp(RoceLink& link) : link_(link) {
    link_.management_inbox().on_arrival = [this](const auto& arrived) { dispatch(arrived); };
}

ManagementQp::~ManagementQp() {
    link_.management_inbox().on_arrival = nullptr;
}

void ManagementQp::send(std::vector<ManagementDatagram>& outbox) {
    for (std::span<const ManagementDatagram> rest = outbox; !rest.empty();) {
        const auto step = rest.first(std::min(rest.size(), datagrams_per_call));
        link_.dataplane().call_first_engine([&](Engine& engine) {
            for (const ManagementDatagram& datagram : step) engine.send_management(datagram);
        });
        rest = rest.subspan(step.size());
    }
    outbox.clear();
}

// Each receiver is called once, since it then waits for the dataplane to take its answers.
void ManagementQp::dispatch(std::span<const ManagementDatagram> arrived) const {
    std::vector<ManagementDatagram> for_manager;
    std::vector<ManagementDatagram> for_agents;
    std::ranges::partition_copy(arrived, std::back_inserter(for_manager),
                                std::back_inserter(for_agents), is_for_connection_manager);
    if (!for_manager.empty()) connection_manager(for_manager);
    if (!for_agents.empty()) agents(for_agents);
}

}  // namespace uroce
