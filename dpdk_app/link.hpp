// One NIC: its port, its dataplane, and what it says about itself.
#pragma once

#include <memory>

#include "dpdk_app/cm/inbox.hpp"
#include "dpdk_app/dataplane/dataplane.hpp"
#include "dpdk_app/options.hpp"
#include "dpdk_app/ports/cable_plug.hpp"
#include "dpdk_app/system/eal.hpp"

namespace uroce {

class Link final : private EngineHost {
public:
    // The dataplane runs from here until the link is destroyed.
    Link(Options options, Eal& eal, EventLoop& loop);
    ~Link() override;

    const Options& options() const { return options_; }
    Dataplane& dataplane() { return dataplane_; }
    ManagementInbox& management_inbox() { return inbox_; }
    bool is_up() const { return up_; }
    abi::LinkInfo describe();

    // Decides whether the dataplane and the programs must take turns on the cores.
    void set_process_count(std::size_t processes);

    // Called on the control thread.
    std::function<void(bool up)> on_port_change;

private:
    void on_management(const ManagementDatagram& datagram) override;

    void watch_port();
    void change_cable(const cable::Connection* connection);
    void poll_device_state();
    void set_up(bool up);

    const Options options_;
    Eal& eal_;
    EventLoop& loop_;
    std::unique_ptr<Port> port_;
    ManagementInbox inbox_;
    Dataplane dataplane_;
    bool up_ = false;
    std::optional<CablePlug> cable_;
    int cable_eventfd_ = -1;
    Alarm device_poll_;
};

}  // namespace uroce
