// A DPDK Ethernet device.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "dpdk_app/ports/port.hpp"
#include "host_abi/verbs.hpp"

struct rte_mbuf;
struct rte_mempool;

namespace uroce {

class EthdevPort final : public Port {
public:
    // A ring device that receives what it sends.
    static std::unique_ptr<EthdevPort> loopback();
    // From a --vdev argument, such as "net_af_packet0,iface=veth0".
    static std::unique_ptr<EthdevPort> virtual_device(const std::string& spec, std::uint32_t mtu);

    EthdevPort(std::uint16_t id, std::uint32_t mtu, bool loops_back);
    EthdevPort(const EthdevPort&) = delete;
    EthdevPort& operator=(const EthdevPort&) = delete;
    ~EthdevPort() override;

    // These two are the control thread's.
    std::optional<abi::MacAddress> mac() const;
    bool is_up() const;

    std::span<const Frame> receive() override;
    void release_received() override;
    std::span<Frame> transmit_buffers() override;
    void transmit(std::size_t count) override;
    Time prepare_to_block(bool wants_room, Time idle_for) override;

private:
    void send_waiting();

    std::uint16_t id_;
    bool loops_back_;
    rte_mempool* pool_ = nullptr;

    std::uint16_t received_count_ = 0;
    std::array<rte_mbuf*, burst_frames> received_{};
    std::array<Frame, burst_frames> received_frames_{};

    // The first `spare_missing_` have been sent, and are allocated again before the next offer.
    std::uint32_t spare_missing_ = burst_frames;
    std::array<rte_mbuf*, burst_frames> spare_{};
    std::array<Frame, burst_frames> spare_frames_{};

    // Frames that the device has not taken yet.
    std::span<rte_mbuf*> waiting_;
    std::array<rte_mbuf*, burst_frames> outgoing_{};
};

}  // namespace uroce
