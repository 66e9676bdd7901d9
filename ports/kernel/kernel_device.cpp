#include "ports/kernel/kernel_device.hpp"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <spdlog/spdlog.h>
#include <sys/ioctl.h>
#include <sys/un.h>

#include "common/os/sockets.hpp"
#include "ports/kernel/packet_port.hpp"
#include "ports/kernel/xdp_port.hpp"

namespace uroce {
namespace {

unsigned find_interface(const std::string& name) {
    const unsigned index = ::if_nametoindex(name.c_str());
    if (index == 0) throw Error(ENODEV, "there is no interface " + name + "; `ip link` lists them");
    return index;
}

// Abstract socket names belong to the network namespace, as interfaces do, and go with the process.
UniqueFd claim_interface(unsigned index, const std::string& name) {
    UniqueFd claim = checked_fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket");
    sockaddr_un address{AF_UNIX};
    std::snprintf(&address.sun_path[1], sizeof address.sun_path - 1, "uroce/netdev/%u", index);
    if (try_bind(claim, address)) return claim;
    throw Error(EBUSY, "another uroce link is on " + name + ", and an interface can have only one");
}

// The kernel answers with an ICMP error unless some socket has the port, whoever owns it.
std::vector<UniqueFd> hold_roce_port(unsigned interface) {
    const in_port_t port = htons(wire::roce_udp_port);
    std::vector<UniqueFd> sockets;
    const auto hold = [&](UniqueFd socket, const auto& address) {
        if (socket && !try_bind(socket, address)) {
            spdlog::warn("cannot bind UDP port 4791: {}; is another RoCE stack on this interface?",
                         std::strerror(errno));
        }
        sockets.push_back(std::move(socket));
    };
    hold(deaf_socket(interface, AF_INET, SOCK_DGRAM), sockaddr_in{AF_INET, port});
    UniqueFd ipv6 = deaf_socket(interface, AF_INET6, SOCK_DGRAM);
    try_option(ipv6, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    hold(std::move(ipv6), sockaddr_in6{AF_INET6, port});
    return sockets;
}

template <typename Question>
bool ask_ethtool(const UniqueFd& any_socket, const std::string& name, Question& question) {
    ifreq request{};
    name.copy(request.ifr_name, IF_NAMESIZE - 1);
    request.ifr_data = reinterpret_cast<char*>(&question);
    return ::ioctl(any_socket.get(), SIOCETHTOOL, &request) == 0;
}

// 0 if the driver does not say.
std::uint32_t speed_in_megabits(const UniqueFd& any_socket, const std::string& name) {
    ethtool_cmd settings{ETHTOOL_GSET};
    if (!ask_ethtool(any_socket, name, settings)) return 0;
    const std::uint32_t speed = ethtool_cmd_speed(&settings);
    return speed != static_cast<std::uint32_t>(SPEED_UNKNOWN) ? speed : 0;
}

// Counts the queues that are in use, if the driver says.
std::optional<unsigned> count_receive_queues(const UniqueFd& any_socket, const std::string& name) {
    ethtool_channels channels{ETHTOOL_GCHANNELS};
    if (!ask_ethtool(any_socket, name, channels)) return std::nullopt;
    return channels.rx_count + channels.combined_count;
}

bool same_table(const std::vector<LinkAddress>& a, const std::vector<LinkAddress>& b) {
    return std::ranges::equal(a, b, [](const LinkAddress& x, const LinkAddress& y) {
        return x.gid == y.gid && x.prefix_bits == y.prefix_bits;
    });
}

}  // namespace

KernelDevice::KernelDevice(const PortSpec& spec, EventLoop& loop)
    : spec_(spec),
      interface_(find_interface(spec.argument)),
      claim_(claim_interface(interface_, spec.argument)),
      netlink_(loop, interface_, [this](const Netlink::News& news) { handle(news); }),
      state_(netlink_.state().value_or(InterfaceState{})),
      speed_megabits_(speed_in_megabits(claim_, spec.argument)),
      addresses_(gids_.follow(netlink_.addresses())) {
    const std::string& name = spec.argument;
    if (!state_.is_ethernet) {
        throw Error(EINVAL, name +
                                " is not an Ethernet interface; for a link within this machine, "
                                "leave out --netdev");
    }
    try {
        neighbours_.emplace(loop, netlink_, interface_, [this] { host_->reconfigure(); });
    } catch (const Error& error) {
        if (error.number() != EPERM) throw;
        throw Error(EPERM, "--netdev needs CAP_NET_RAW; run it as root, or grant that capability");
    }
    roce_sockets_ = hold_roce_port(interface_);
    open_port();
    port_->set_addresses(addresses_);
}

// On a virtual interface XDP gains little, and it limits the MTU and offloads of other traffic.
void KernelDevice::open_port() {
    const bool insists = spec_.driver == NetdevDriver::af_xdp;
    if (insists || (spec_.driver == NetdevDriver::automatic && !state_.is_virtual)) {
        try {
            return open_xdp_port();
        } catch (const Error& error) {
            const std::string why =
                "af_xdp does not work on " + spec_.argument + ": " + error.what();
            if (insists) throw Error(ENOTSUP, why + "; --driver af_packet works everywhere");
            spdlog::info("{}", why);
        }
    }
    port_ = std::make_unique<PacketPort>(interface_, spec_.receive_ring_frames);
}

void KernelDevice::open_xdp_port() {
    if (state_.mtu > XdpPort::max_mtu) {
        throw Error(EINVAL, "its MTU is above " + std::to_string(XdpPort::max_mtu));
    }
    if (count_receive_queues(claim_, spec_.argument).value_or(state_.most_queues) > 1) {
        throw Error(EINVAL, "it has several receive queues (see `ethtool --set-channels`)");
    }
    port_ = std::make_unique<XdpPort>(interface_, spec_.receive_ring_frames,
                                      spec_.transmit_ring_frames);
    uses_xdp_ = true;
}

DeviceFacts KernelDevice::current_facts() {
    neighbours_->publish();
    return {.usable_mtu = uses_xdp_ ? std::min(mtu(), XdpPort::max_mtu) : mtu(),
            .mac = state_.mac,
            .addresses = addresses_,
            .neighbours = &*neighbours_,
            .receive_ring_frames = spec_.receive_ring_frames,
            .speed_megabits = speed_megabits_};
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
            std::exchange(speed_megabits_, speed_in_megabits(claim_, spec_.argument));
        if (state_.mac != before.mac || state_.mtu != before.mtu || state_.up != before.up ||
            speed_megabits_ != former_speed || !same_table(addresses_, previous)) {
            port_->set_addresses(addresses_);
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
            {"port_xmit_discards", port_->dropped_frames()}};
}

}  // namespace uroce
