// An Ethernet device that DPDK drives: a PCI NIC, a virtual device, or the loopback ring.
#pragma once

#include <deque>

#include "ports/device.hpp"
#include "ports/dpdk/eal.hpp"
#include "ports/dpdk/ethdev_port.hpp"

struct rte_eth_dev_info;

namespace uroce {

class DpdkDevice final : public Device {
public:
    static EalPort needs_of_eal(const PortSpec& spec);

    DpdkDevice(const PortSpec& spec, EventLoop& loop);
    DpdkDevice(const DpdkDevice&) = delete;
    DpdkDevice& operator=(const DpdkDevice&) = delete;
    ~DpdkDevice() override;

    std::string driver() const override { return driver_; }
    std::uint32_t mtu() const override { return spec_.mtu; }
    std::vector<Port*> queues() override;
    DeviceFacts current_facts() override;
    void start(DeviceHost& host) override;
    Counters counters() override;

private:
    void set_up_queues(const rte_eth_dev_info& info, std::uint16_t queues, bool interrupts);
    void make_pool(std::uint16_t queues);
    void poll_state();

    const PortSpec& spec_;
    std::uint16_t id_;
    std::string driver_;
    std::uint32_t speed_megabits_ = 0;
    bool has_flow_control_ = false;
    std::uint16_t receive_ring_frames_;
    std::uint16_t transmit_ring_frames_;
    rte_mempool* pool_ = nullptr;
    std::deque<EthdevPort> ports_;
    DeviceHost* host_ = nullptr;
    Alarm state_poll_;
};

}  // namespace uroce
