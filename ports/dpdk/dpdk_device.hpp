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
    static EalPort needs_of_eal(const PortSpec& options);

    DpdkDevice(const PortSpec& options, EventLoop& loop);
    DpdkDevice(const DpdkDevice&) = delete;
    DpdkDevice& operator=(const DpdkDevice&) = delete;
    ~DpdkDevice() override;

    std::string driver() const override { return driver_; }
    std::uint32_t mtu() const override { return options_.mtu; }
    std::vector<Port*> queues() override;
    void configure(EngineConfig& config) override;
    void start(DeviceHost& host) override;
    Counters counters() override;

    void accept_all_addresses() const;
    // As far as the driver allows, the port neither obeys pause frames nor keeps them to itself.
    void pass_pauses_to_software() const;

private:
    void set_up_queues(const rte_eth_dev_info& info, std::uint16_t queues, bool interrupts);
    void make_pool(std::uint16_t queues);
    void poll_state();

    const PortSpec& options_;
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
