// A RoCE link: its device, the engines on it, and the services that share its QP 1.
#pragma once

#include "dpdk_app/dataplane/inbox.hpp"
#include "dpdk_app/link.hpp"
#include "dpdk_app/management/mad_service.hpp"
#include "dpdk_app/roce/cm_service.hpp"

namespace uroce {

class RoceLink final : public Link, private EngineHost, private DeviceHost {
public:
    RoceLink(const LinkSettings& wanted, Eal& eal, EventLoop& loop);
    ~RoceLink() override;

    RoceDataplane& dataplane() override { return dataplane_; }
    CmService& cm() override { return services_->cm; }
    MadService* mad() override { return &services_->mad; }
    RoceDataplane* frames() override { return &dataplane_; }
    Inbox<ManagementDatagram>& management_inbox() { return inbox_; }

    abi::LinkInfo describe() override;
    abi::Way way_to(const Gid& destination) override;
    std::string driver() const override { return device_->driver(); }
    std::vector<std::string> notes() const override { return device_->notes(); }
    Reading counters() override;

private:
    // These need the dataplane to be running.
    struct Services {
        Services(RoceLink& link, EventLoop& loop)
            : qp(link),
              cm(link, link.dataplane_, qp, loop),
              mad(qp, link.describe(), loop, [&link] { link.on_mad_node_closed(); }) {}

        ManagementQp qp;
        RoceCmService cm;
        MadService mad;
    };

    void on_management(const ManagementDatagram& datagram) override;
    void on_membership(const Gid& group, bool joined) override;
    void on_stray(Qpn qp, unsigned core) override { strays_.push({qp, core}); }

    void set_up(bool up) override;
    void reconfigure() override;
    void while_paused(const std::function<void()>& work) override;
    void set_wake_descriptor(int descriptor) override;

    std::unique_ptr<Device> device_;
    Inbox<ManagementDatagram> inbox_;
    Inbox<RoceDataplane::Stray> strays_;
    RoceDataplane dataplane_;
    std::unique_ptr<Services> services_;
    int wake_descriptor_ = -1;
};

}  // namespace uroce
