// An interface that the link shares with the kernel, whose settings it follows.
#pragma once

#include "ports/device.hpp"
#include "ports/kernel/gid_table.hpp"
#include "ports/kernel/kernel_neighbours.hpp"
#include "ports/kernel/socket_port.hpp"

namespace uroce {

class KernelDevice final : public Device {
public:
    KernelDevice(const PortSpec& spec, EventLoop& loop);

    std::string driver() const override;
    std::uint32_t mtu() const override { return state_.mtu; }
    std::vector<Port*> queues() override { return {port_.get()}; }
    DeviceFacts current_facts() override;
    void start(DeviceHost& host) override;
    void set_membership(const Gid& group, bool joined) override;
    unsigned interface_index() const override { return interface_; }
    std::optional<KernelRoute> route_to(const Gid& destination) override;
    std::vector<std::string> notes() const override;
    Counters counters() override;

private:
    void open_port();
    void open_raw_port();
    void open_xdp_port();
    void open_udp_port();
    InterfaceFacts interface_facts() const;
    void handle(const Netlink::News& news);

    const PortSpec& spec_;
    unsigned interface_;
    UniqueFd claim_;
    Netlink netlink_;
    InterfaceState state_;
    // Kept, since a driver may take milliseconds to answer, and current_facts() holds up frames.
    std::uint32_t speed_megabits_;
    GidTable gids_;
    std::vector<LinkAddress> addresses_;
    std::optional<KernelNeighbours> neighbours_;
    NetdevDriver driver_ = NetdevDriver::af_packet;
    std::uint32_t udp_window_bytes_ = 0;
    std::unique_ptr<SocketPort> port_;
    std::vector<UniqueFd> roce_sockets_;
    std::map<Gid, UniqueFd> memberships_;
    DeviceHost* host_ = nullptr;
};

}  // namespace uroce
