#include "dpdk_app/ports/ethdev_port.hpp"

#include <rte_bus_vdev.h>
#include <rte_errno.h>
#include <rte_eth_ring.h>
#include <rte_ethdev.h>

#include <algorithm>

#include "dpdk_app/system/errors.hpp"
#include "roce_engine/wire/layout.hpp"

namespace uroce {
namespace {

using namespace std::chrono_literals;

constexpr std::uint16_t queue = 0;
constexpr std::uint16_t descriptors = 1024;
constexpr unsigned pool_buffers = 4095, pool_cache = 128;
constexpr std::uint32_t max_ethernet_frame_bytes = 9216;
constexpr std::uint32_t least_frame_bytes = RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN;

void check(int result, const std::string& action) {
    if (result < 0) throw_errno(action, -result);
}

}  // namespace

std::unique_ptr<EthdevPort> EthdevPort::loopback() {
    rte_ring* ring =
        rte_ring_create("loopback", descriptors, SOCKET_ID_ANY, RING_F_SP_ENQ | RING_F_SC_DEQ);
    const int id = ring != nullptr ? rte_eth_from_ring(ring) : -1;
    if (id < 0) throw_errno("make the loopback port", rte_errno);
    return std::make_unique<EthdevPort>(static_cast<std::uint16_t>(id), RTE_ETHER_MTU, true);
}

std::unique_ptr<EthdevPort> EthdevPort::virtual_device(const std::string& spec, std::uint32_t mtu) {
    const std::size_t comma = spec.find(',');
    const std::string name = spec.substr(0, comma);
    const std::string arguments = comma == std::string::npos ? "" : spec.substr(comma + 1);
    if (rte_vdev_init(name.c_str(), arguments.c_str()) != 0 || rte_eth_dev_count_avail() == 0) {
        throw Error(ENODEV, "DPDK could not make an Ethernet device of --vdev " + spec +
                                "; check the driver's name, its arguments and your permissions");
    }
    return std::make_unique<EthdevPort>(rte_eth_find_next(0), mtu, false);
}

EthdevPort::EthdevPort(std::uint16_t id, std::uint32_t mtu, bool loops_back)
    : id_(id), loops_back_(loops_back) {
    rte_eth_dev_info info{};
    check(rte_eth_dev_info_get(id_, &info), "query the port");

    rte_eth_conf configuration{};
    configuration.rxmode.mtu = mtu;
    // This driver reports a limit of 1500, yet carries whatever fits its `framesz`.
    if (std::string_view(info.driver_name) == "net_af_packet") {
        configuration.rxmode.mtu = std::min<std::uint32_t>(mtu, RTE_ETHER_MTU);
    }
    check(rte_eth_dev_configure(id_, 1, 1, &configuration),
          "give the port an MTU of " + std::to_string(mtu));

    // Some drivers copy a frame in without looking at the buffer's size.
    const std::uint32_t buffer_bytes =
        loops_back ? wire::max_frame_bytes : max_ethernet_frame_bytes;
    pool_ = rte_pktmbuf_pool_create("frames", pool_buffers, pool_cache, 0,
                                    static_cast<std::uint16_t>(RTE_PKTMBUF_HEADROOM + buffer_bytes),
                                    SOCKET_ID_ANY);
    if (pool_ == nullptr) throw_errno("make the port's buffers", rte_errno);

    std::uint16_t receive = descriptors;
    std::uint16_t transmit = descriptors;
    const auto socket = static_cast<unsigned>(SOCKET_ID_ANY);
    check(rte_eth_dev_adjust_nb_rx_tx_desc(id_, &receive, &transmit), "size the port's queues");
    check(rte_eth_rx_queue_setup(id_, queue, receive, socket, nullptr, pool_),
          "set up the port's receive queue");
    check(rte_eth_tx_queue_setup(id_, queue, transmit, socket, nullptr),
          "set up the port's transmit queue");
    check(rte_eth_dev_start(id_), "start the port");
    rte_eth_allmulticast_enable(id_);  // a driver without the call filters nothing
}

EthdevPort::~EthdevPort() {
    rte_eth_dev_stop(id_);
    rte_eth_dev_close(id_);
    rte_mempool_free(pool_);
}

std::optional<abi::MacAddress> EthdevPort::mac() const {
    rte_ether_addr address{};
    if (rte_eth_macaddr_get(id_, &address) != 0 ||
        rte_is_valid_assigned_ether_addr(&address) == 0) {
        return std::nullopt;
    }
    return std::to_array(address.addr_bytes);
}

bool EthdevPort::is_up() const {
    rte_eth_link link{};
    return rte_eth_link_get_nowait(id_, &link) != 0 || link.link_status == RTE_ETH_LINK_UP;
}

std::span<const Frame> EthdevPort::receive() {
    if (!waiting_.empty()) send_waiting();
    received_count_ = rte_eth_rx_burst(id_, queue, received_.data(), burst_frames);
    for (std::uint16_t i = 0; i < received_count_; ++i) {
        received_frames_[i] = {rte_pktmbuf_mtod(received_[i], std::byte*), received_[i]->data_len};
    }
    return std::span(received_frames_).first(received_count_);
}

void EthdevPort::release_received() {
    rte_pktmbuf_free_bulk(received_.data(), received_count_);
}

std::span<Frame> EthdevPort::transmit_buffers() {
    if (!waiting_.empty() || rte_pktmbuf_alloc_bulk(pool_, spare_.data(), spare_missing_) != 0)
        return {};
    for (; spare_missing_ != 0; --spare_missing_) {
        const std::uint32_t i = spare_missing_ - 1;
        spare_frames_[i].data = rte_pktmbuf_mtod(spare_[i], std::byte*);
    }
    return spare_frames_;
}

void EthdevPort::transmit(std::size_t count) {
    std::size_t filled = 0;
    for (std::size_t i = 0; i < count; ++i) {
        auto [data, length] = spare_frames_[i];
        if (length == 0) {
            rte_pktmbuf_free(spare_[i]);
            continue;
        }
        if (length < least_frame_bytes) {
            std::memset(data + length, 0, least_frame_bytes - length);
            length = least_frame_bytes;
        }
        spare_[i]->pkt_len = spare_[i]->data_len = static_cast<std::uint16_t>(length);
        outgoing_[filled++] = spare_[i];
    }
    spare_missing_ = static_cast<std::uint32_t>(count);
    waiting_ = std::span(outgoing_).first(filled);
    if (filled != 0) send_waiting();
}

// Most drivers have no interrupt to wait on, so the naps grow with the silence instead.
Time EthdevPort::prepare_to_block(bool /*wants_room*/, Time idle_for) {
    return loops_back_ ? never : std::clamp<Time>(idle_for / 8, 20us, 4ms);
}

void EthdevPort::send_waiting() {
    waiting_ = waiting_.subspan(
        rte_eth_tx_burst(id_, queue, waiting_.data(), static_cast<std::uint16_t>(waiting_.size())));
}

}  // namespace uroce
