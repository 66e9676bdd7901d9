// Carries the datagrams of RoCE's connection manager, between the control thread and QP 1.
#pragma once

#include "dpdk_app/cm/closed_listeners.hpp"
#include "dpdk_app/cm/service.hpp"
#include "dpdk_app/management/management_qp.hpp"
#include "dpdk_app/roce/dataplane.hpp"
#include "roce_engine/management/manager.hpp"

namespace uroce {

class RoceCmService final : public CmService, private cm::DatagramSender {
public:
    RoceCmService(Link& link, RoceDataplane& dataplane, ManagementQp& qp, EventLoop& loop);
    RoceCmService(const RoceCmService&) = delete;
    RoceCmService& operator=(const RoceCmService&) = delete;
    ~RoceCmService();

    cm::Ids& ids() override { return manager_; }
    std::size_t connection_count() const override { return manager_.connection_count(); }
    const cm::Counters& counters() const { return manager_.counters(); }

private:
    void send(const ManagementDatagram& datagram) override { outbox_.push_back(datagram); }
    Reachability resolve(const AddressPair& pair) override;
    bool is_disconnecting() const override { return manager_.is_disconnecting(); }
    void flush() override;

    RoceDataplane& dataplane_;
    ManagementQp& qp_;
    cm::ClosedListeners closed_listeners_;
    cm::Manager manager_;
    Alarm timeout_;
    std::vector<ManagementDatagram> outbox_;
};

}  // namespace uroce
