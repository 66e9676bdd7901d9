#include "ports/dpdk/dpdk_device.hpp"

#include <rte_bus_vdev.h>
#include <rte_errno.h>
#include <rte_eth_ring.h>
#include <rte_ethdev.h>
#include <spdlog/spdlog.h>

#include "common/net/ethernet.hpp"
#include "common/os/errors.hpp"
#include "ports/dpdk/flow_control.hpp"
#include "ports/dpdk/pci.hpp"

namespace uroce {
namespace {

constexpr Time state_poll_interval = std::chrono::milliseconds(200);
constexpr unsigned loopback_frames = 1024;
constexpr unsigned pool_cache = 128;
// Besides its rings, a queue's buffers lie in caches, in bursts and with the driver.
constexpr unsigned loose_buffers = 512;
constexpr std::uint32_t max_ethernet_frame_bytes = 9216;
constexpr std::uint64_t udp_hashes = RTE_ETH_RSS_NONFRAG_IPV4_UDP | RTE_ETH_RSS_NONFRAG_IPV6_UDP;

void check(int result, const std::string& action) {
    if (result < 0) throw_errno(action, -result);
}

// The same, for a call that can refuse the value of a setting.
void check(const char* key, int result, const std::string& action) {
    blaming(key, [&] { check(result, action); });
}

// A ring device that receives what it sends.
std::uint16_t make_loopback() {
    rte_ring* ring =
        rte_ring_create("loopback", loopback_frames, SOCKET_ID_ANY, RING_F_SP_ENQ | RING_F_SC_DEQ);
    const int id = ring != nullptr ? rte_eth_from_ring(ring) : -1;
    if (id < 0) throw_errno("make the loopback port", rte_errno);
    return static_cast<std::uint16_t>(id);
}

std::uint16_t make_virtual_device(const std::string& spec) {
    const std::size_t comma = spec.find(',');
    const std::string name = spec.substr(0, comma);
    const std::string arguments = comma == std::string::npos ? "" : spec.substr(comma + 1);
    const std::uint16_t earlier = rte_eth_dev_count_avail();
    if (rte_vdev_init(name.c_str(), arguments.c_str()) != 0 ||
        rte_eth_dev_count_avail() == earlier) {
        throw Error(ENODEV, "DPDK could not make an Ethernet device of --vdev " + spec +
                                "; check the driver's name, its arguments and your permissions");
    }
    return rte_eth_find_next(earlier);
}

std::uint16_t find_device(const PortSpec& spec) {
    if (spec.kind == PortKind::loopback) return make_loopback();
    if (spec.kind == PortKind::vdev) return make_virtual_device(spec.argument);
    for (std::uint16_t id = rte_eth_find_next(0); id < RTE_MAX_ETHPORTS;
         id = rte_eth_find_next(id + 1)) {
        rte_eth_dev_info info{};
        if (rte_eth_dev_info_get(id, &info) == 0 && spec.argument == rte_dev_name(info.device))
            return id;
    }
    throw Error(ENODEV, "DPDK could not drive " + spec.argument +
                            " as an Ethernet device; check that its driver is installed, "
                            "--devargs and your permissions, and see the link's log");
}

std::optional<MacAddress> mac_of(std::uint16_t device) {
    rte_ether_addr mac{};
    if (rte_eth_macaddr_get(device, &mac) != 0 || rte_is_valid_assigned_ether_addr(&mac) == 0)
        return std::nullopt;
    return std::to_array(mac.addr_bytes);
}

// With no hash to spread frames by, more queues would stay empty.
std::uint16_t count_queues(const rte_eth_dev_info& info, unsigned wanted) {
    if ((info.flow_type_rss_offloads & udp_hashes) == 0) return 1;
    return static_cast<std::uint16_t>(
        std::min<unsigned>({wanted, info.max_rx_queues, info.max_tx_queues}));
}

}  // namespace

EalPort DpdkDevice::needs_of_eal(const PortSpec& spec) {
    if (spec.kind == PortKind::pci) {
        return {{spec.argument + (spec.devargs.empty() ? "" : ",") + spec.devargs}};
    }
    // This counts a buffer's header, and the room lost where a buffer would cross a page.
    constexpr std::size_t bytes_per_buffer = 12 << 10;
    const unsigned buffers = spec.receive_ring_frames + spec.transmit_ring_frames + loose_buffers;
    const unsigned queues = spec.kind == PortKind::vdev ? spec.most_queues : 1;
    return {.buffer_mebibytes = bytes_per_buffer * buffers * queues >> 20};
}

DpdkDevice::DpdkDevice(const PortSpec& spec, EventLoop& loop)
    : spec_(spec),
      id_(find_device(spec)),
      receive_ring_frames_(static_cast<std::uint16_t>(spec.receive_ring_frames)),
      transmit_ring_frames_(static_cast<std::uint16_t>(spec.transmit_ring_frames)),
      state_poll_(loop, [this] { poll_state(); }) {
    rte_eth_dev_info info{};
    check(rte_eth_dev_info_get(id_, &info), "query the port");
    driver_ = info.driver_name;
    const std::uint16_t queues =
        spec.kind == PortKind::loopback ? 1 : count_queues(info, spec.most_queues);

    using enum EthdevPort::Waking;
    EthdevPort::Waking waking = spec.kind == PortKind::loopback ? own_frames_only : by_looking;
    if (spec.kind == PortKind::pci && has_queue_interrupts(spec.argument)) {
        try {
            set_up_queues(info, queues, true);
            waking = by_interrupt;
        } catch (const Error& error) {
            spdlog::info("trying without receive interrupts: {}", error.what());
        }
    }
    if (waking != by_interrupt) set_up_queues(info, queues, false);
    rte_eth_allmulticast_enable(id_);  // a driver without the call filters nothing
    // A device with no address of its own must take whichever its host makes up.
    if (spec.promiscuous || !mac_of(id_)) rte_eth_promiscuous_enable(id_);
    has_flow_control_ = start_flow_control(id_, spec);
    if (spec.delivers_pauses) pass_pauses_to_software(id_);
    for (std::uint16_t queue = 0; queue < queues; ++queue) {
        ports_.emplace_back(id_, queue, *pool_, waking);
    }
}

DpdkDevice::~DpdkDevice() {
    rte_eth_dev_stop(id_);
    rte_eth_dev_close(id_);
    rte_mempool_free(pool_);
}

void DpdkDevice::set_up_queues(const rte_eth_dev_info& info, std::uint16_t queues,
                               bool interrupts) {
    rte_eth_conf configuration{};
    // These drivers report a limit of 1500, yet carry whatever fits their buffers.
    const bool ignores_mtu = driver_ == "net_af_packet" || spec_.kind == PortKind::loopback;
    configuration.rxmode.mtu = ignores_mtu ? RTE_ETHER_MTU : spec_.mtu;
    configuration.txmode.offloads = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
    configuration.intr_conf.rxq = interrupts ? 1 : 0;
    if (queues > 1) {
        configuration.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
        configuration.rx_adv_conf.rss_conf.rss_hf = info.flow_type_rss_offloads & udp_hashes;
    }
    check("mtu", rte_eth_dev_configure(id_, queues, queues, &configuration),
          "configure " + driver_ + " with an MTU of " + std::to_string(spec_.mtu));
    check(rte_eth_dev_adjust_nb_rx_tx_desc(id_, &receive_ring_frames_, &transmit_ring_frames_),
          "size the port's rings");
    if (pool_ == nullptr) make_pool(queues);

    const auto node = static_cast<unsigned>(pool_->socket_id);
    for (std::uint16_t queue = 0; queue < queues; ++queue) {
        check("rx-ring",
              rte_eth_rx_queue_setup(id_, queue, receive_ring_frames_, node, nullptr, pool_),
              "make a receive ring of " + std::to_string(receive_ring_frames_) + " frames");
        check("tx-ring", rte_eth_tx_queue_setup(id_, queue, transmit_ring_frames_, node, nullptr),
              "make a transmit ring of " + std::to_string(transmit_ring_frames_) + " frames");
    }
    // Some drivers program the hardware for jumbo frames only through this call.
    if (spec_.kind == PortKind::pci && spec_.mtu > RTE_ETHER_MTU) {
        rte_eth_dev_set_mtu(id_, static_cast<std::uint16_t>(spec_.mtu));
    }
    check(rte_eth_dev_start(id_), "start the port");
}

// A frame always fits one buffer, even for a driver that copies it in without looking.
void DpdkDevice::make_pool(std::uint16_t queues) {
    const std::uint32_t frame_bytes =
        spec_.kind == PortKind::loopback ? wire::max_frame_bytes : max_ethernet_frame_bytes;
    const unsigned buffers =
        queues * (receive_ring_frames_ + transmit_ring_frames_ + loose_buffers);
    const int node = spec_.kind == PortKind::pci ? rte_eth_dev_socket_id(id_) : SOCKET_ID_ANY;
    const std::string name = "frames" + std::to_string(id_);
    pool_ = rte_pktmbuf_pool_create(name.c_str(), buffers, pool_cache, 0,
                                    static_cast<std::uint16_t>(RTE_PKTMBUF_HEADROOM + frame_bytes),
                                    node);
    if (pool_ != nullptr) return;
    if (rte_errno == EINVAL) {
        throw Error(EINVAL,
                    "DPDK refused a pool of buffers; is its librte-mempool-ring installed?");
    }
    throw Error(ENOMEM, "the port's buffers need " +
                            std::to_string((buffers * frame_bytes >> 20) + 8) + " MiB" +
                            (spec_.kind == PortKind::pci
                                 ? " of hugepages on the device's NUMA node; reserve more, or"
                                 : ";") +
                            " give a smaller --rx-ring or --tx-ring");
}

std::vector<Port*> DpdkDevice::queues() {
    std::vector<Port*> ports;
    ports.reserve(ports_.size());
    for (EthdevPort& port : ports_) ports.push_back(&port);
    return ports;
}

DeviceFacts DpdkDevice::current_facts() {
    if (spec_.kind == PortKind::loopback) return Device::current_facts();
    return {.usable_mtu = mtu(),
            .mac = mac_of(id_),
            .receive_ring_frames = receive_ring_frames_,
            .speed_megabits = speed_megabits_,
            .sends_pauses = has_flow_control_};
}

void DpdkDevice::start(DeviceHost& host) {
    host_ = &host;
    if (spec_.kind == PortKind::loopback) return host.set_up(true);
    poll_state();
}

void DpdkDevice::poll_state() {
    rte_eth_link link{};
    const bool up = rte_eth_link_get_nowait(id_, &link) != 0 || link.link_status == RTE_ETH_LINK_UP;
    const std::uint32_t speed = link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN ? link.link_speed : 0;
    if (std::exchange(speed_megabits_, speed) != speed) host_->reconfigure();
    host_->set_up(up);
    state_poll_.set(monotonic_now() + state_poll_interval);
}

Device::Counters DpdkDevice::counters() {
    rte_eth_stats counts{};
    rte_eth_stats_get(id_, &counts);
    std::uint64_t dropped = 0;
    for (const EthdevPort& port : ports_) dropped += port.dropped_frames();
    return {{"port_rcv_missed", counts.imissed},
            {"port_rcv_errors", counts.ierrors},
            {"port_rcv_no_buffer", counts.rx_nombuf},
            {"port_xmit_errors", counts.oerrors},
            {"port_xmit_discards", dropped}};
}

}  // namespace uroce
