#include "ports/kernel/kernel_device.hpp"

#include <netinet/udp.h>
#include <spdlog/spdlog.h>

#include "common/os/sockets.hpp"
#include "ports/kernel/ethtool.hpp"
#include "ports/kernel/interface.hpp"
#include "ports/kernel/packet_port.hpp"
#include "ports/kernel/udp_port.hpp"
#include "ports/kernel/xdp_port.hpp"

namespace uroce {
namespace {

UniqueFd claim_interface(unsigned index, const std::string& name) {
    if (UniqueFd claim = claim_abstract_name("uroce/netdev/" + std::to_string(index))) return claim;
    throw Error(EBUSY, "another uroce link is on " + name + ", and an interface can have only one");
}

// The kernel answers with an ICMP error unless some socket has the port, whoever owns it. It would
// cut a batch up only to drop the pieces, unless that socket takes batches. On hardware such a
// socket would make it merge packets, and hide their ids.
std::vector<UniqueFd> hold_roce_port(unsigned interface, bool is_virtual) {
    std::vector<UniqueFd> sockets;
    for (const Gid& any : {any_ipv4, Gid{}}) {
        const SocketAddress address = socket_address_of(any, wire::roce_udp_port);
        const UniqueFd& socket =
            sockets.emplace_back(deaf_socket(interface, address.any.sa_family, SOCK_DGRAM));
        if (!is_ipv4(any)) try_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 1);
        if (is_virtual) try_option(socket, IPPROTO_UDP, UDP_GRO, 1);
        if (socket && !try_bind(socket, address)) {
            spdlog::warn("cannot bind UDP port 4791: {}; is another RoCE stack on this interface?",
                         std::strerror(errno));
        }
    }
    return sockets;
}

// Other virtual interfaces hand XDP a whole batch, which does not fit its buffers. A bond or
// Hyper-V's NIC passes the program to a lower interface, whose frames no socket of ours may have.
bool suits_xdp(const InterfaceState& state, unsigned interface) {
    return state.kind.empty() ? driver_of(interface) != "hv_netvsc" : state.kind == "veth";
}

}  // namespace

KernelDevice::KernelDevice(const PortSpec& spec, EventLoop& loop)
    : spec_(spec),
      interface_(find_interface(spec.argument)),
      claim_(claim_interface(interface_, spec.argument)),
      netlink_(loop, interface_, [this](const Netlink::News& news) { handle(news); }),
      state_(netlink_.state().value_or(InterfaceState{})),
      speed_megabits_(speed_in_megabits(interface_)),
      addresses_(gids_.follow(netlink_.addresses())) {
    const std::string& name = spec.argument;
    if (!state_.is_ethernet) {
        throw Error(EINVAL, name +
                                " is not an Ethernet interface; for a link within this machine, "
                                "leave out --netdev");
    }
    if (state_.master != 0) throw Error(EINVAL, advice_on_master(name, state_.master));
    open_port();
    port_->follow(interface_facts());
    neighbours_.emplace(loop, netlink_, interface_, driver_ != NetdevDriver::udp,
                        [this] { host_->reconfigure(); });
}

void KernelDevice::open_port() {
    if (spec_.driver == NetdevDriver::udp) return open_udp_port();
    if (UniqueFd(::socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0)) || errno != EPERM)
        return open_raw_port();
    if (spec_.driver == NetdevDriver::automatic) return open_udp_port();
    throw Error(
        EPERM,
        "every --driver but udp needs CAP_NET_RAW; run it as root, or grant that capability");
}

// On a virtual interface XDP gains little, and it limits the MTU and offloads of other traffic.
void KernelDevice::open_raw_port() {
    roce_sockets_ = hold_roce_port(interface_, !state_.kind.empty());
    const bool insists = spec_.driver == NetdevDriver::af_xdp;
    const bool prefers = spec_.driver == NetdevDriver::automatic && state_.kind.empty();
    if ((insists || prefers) && suits_xdp(state_, interface_)) {
        try {
            return open_xdp_port();
        } catch (const Error& error) {
            const std::string why =
                "af_xdp does not work on " + spec_.argument + ": " + error.what();
            if (insists) throw Error(ENOTSUP, why + "; --driver af_packet works everywhere");
            spdlog::info("{}", why);
        }
    }
    port_ = std::make_unique<PacketPort>(interface_, spec_);
}

void KernelDevice::open_xdp_port() {
    if (state_.mtu > XdpPort::max_mtu) {
        throw Error(EINVAL, "its MTU is above " + std::to_string(XdpPort::max_mtu));
    }
    auto port = std::make_unique<XdpPort>(interface_, spec_);
    port->follow(interface_facts());
    port_ = std::move(port);
    driver_ = NetdevDriver::af_xdp;
}

void KernelDevice::open_udp_port() {
    if (spec_.lossless_priorities != 0) {
        throw Error(EINVAL,
                    "--pfc needs pause frames, which UDP sockets cannot send or receive; leave it "
                    "out, or use a --driver that has CAP_NET_RAW");
    }
    auto port = std::make_unique<UdpPort>(interface_, spec_);
    udp_window_bytes_ = port->window_bytes();
    port_ = std::move(port);
    driver_ = NetdevDriver::udp;
}

std::string KernelDevice::driver() const {
    if (driver_ == NetdevDriver::udp) return "udp";
    return driver_ == NetdevDriver::af_xdp ? "af_xdp" : "af_packet";
}

std::vector<std::string> KernelDevice::notes() const {
    if (spec_.driver == NetdevDriver::af_xdp && driver_ != spec_.driver)
        return {"af_xdp would lose frames on this kind of interface, so af_packet stands in."};
    if (driver_ != NetdevDriver::udp) return {};
    return {"UDP sockets neither send nor obey pause frames.",
            "The host's firewall must let in UDP port 4791, and NAT in the path breaks RoCE.",
            "They hide a peer's IPv4 id, so 16 of the ICRC's 32 bits are checked, or 26 from a "
            "busy uroce peer. IPv6 has all 32."};
}

InterfaceFacts KernelDevice::interface_facts() const {
    return {state_.mac, state_.mtu, count_receive_queues(interface_).value_or(state_.most_queues),
            addresses_};
}

DeviceFacts KernelDevice::current_facts() {
    neighbours_->publish();
    return {
        .usable_mtu = driver_ == NetdevDriver::af_xdp ? std::min(mtu(), XdpPort::max_mtu) : mtu(),
        .mac = state_.mac,
        .addresses = addresses_,
        .neighbours = &*neighbours_,
        .receive_ring_frames = driver_ == NetdevDriver::udp ? 0 : spec_.receive_ring_frames,
        .window_bytes = udp_window_bytes_,
        .batch_bytes = std::bit_ceil(max_batch_bytes),
        .speed_megabits = speed_megabits_};
}

std::optional<KernelRoute> KernelDevice::route_to(const Gid& destination) {
    return find_route(netlink_, addresses_, destination);
}

void KernelDevice::start(DeviceHost& host) {
    host_ = &host;
    host.set_up(state_.up);
}

void KernelDevice::handle(const Netlink::News& news) {
    if (news.interface) {
        const InterfaceState gone{.mac = state_.mac, .mtu = state_.mtu};
        const InterfaceState before = std::exchange(state_, netlink_.state().value_or(gone));
        const auto previous = std::exchange(addresses_, gids_.follow(netlink_.addresses()));
        const std::uint32_t former_speed =
            std::exchange(speed_megabits_, speed_in_megabits(interface_));
        if (state_.master != 0 && before.master == 0)
            spdlog::warn("{}", advice_on_master(spec_.argument, state_.master));
        try {
            const InterfaceFacts facts = interface_facts();
            host_->while_paused([&] { port_->follow(facts); });
        } catch (const Error& error) {
            spdlog::warn("frames on {}'s new queues will be lost: {}", spec_.argument,
                         error.what());
        }
        if (state_.mac != before.mac || state_.mtu != before.mtu || state_.up != before.up ||
            speed_megabits_ != former_speed || !same_table(addresses_, previous)) {
            host_->reconfigure();
        }
        host_->set_up(state_.up);
    }
    neighbours_->handle(news);
}

// When a socket joins, the kernel opens the interface's filter and tells the switches by IGMP or
// MLD. It limits the groups of one socket, so each group has a socket of its own.
void KernelDevice::set_membership(const Gid& group, bool joined) {
    memberships_.erase(group);
    if (!joined) return;
    UniqueFd socket(::socket(is_ipv4(group) ? AF_INET : AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    const ip_mreqn ipv4{ipv4_of(group), {}, static_cast<int>(interface_)};
    const ipv6_mreq ipv6{std::bit_cast<in6_addr>(group), interface_};
    if (is_ipv4(group) ? try_option(socket, IPPROTO_IP, IP_ADD_MEMBERSHIP, ipv4)
                       : try_option(socket, IPPROTO_IPV6, IPV6_JOIN_GROUP, ipv6)) {
        memberships_[group] = std::move(socket);
    } else {
        spdlog::warn("cannot join {}: {}", to_string(group), std::strerror(errno));
    }
}

Device::Counters KernelDevice::counters() {
    return {{"port_rcv_missed", port_->missed_frames()},
            {"port_xmit_discards", port_->sender().dropped_frames()},
            {"port_xmit_batches", port_->sender().batches()}};
}

}  // namespace uroce
