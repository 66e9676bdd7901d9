#include "ports/kernel/netlink.hpp"

#include <fcntl.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/if_arp.h>

#include <span>

#include "common/net/ethernet.hpp"
#include "common/os/errors.hpp"

namespace uroce {
namespace {

constexpr std::size_t buffer_bytes = 32 << 10;
constexpr unsigned news_groups = RTMGRP_LINK | RTMGRP_NEIGH | RTMGRP_IPV4_IFADDR |
                                 RTMGRP_IPV6_IFADDR | RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE |
                                 RTMGRP_IPV4_RULE | 1U << (RTNLGRP_IPV6_RULE - 1);
constexpr unsigned max_reads_of_news = 256;

using Bytes = std::span<const std::byte>;

// Empty if there is none.
Bytes find_attribute(Bytes attributes, int type) {
    struct Search {
        int type;
        Bytes found;
    } search{type, {}};
    const auto visit = [](const nlattr* attribute, void* data) {
        auto& [wanted, found] = *static_cast<Search*>(data);
        if (mnl_attr_get_type(attribute) != wanted) return MNL_CB_OK;
        found = {static_cast<const std::byte*>(mnl_attr_get_payload(attribute)),
                 mnl_attr_get_payload_len(attribute)};
        return MNL_CB_STOP;
    };
    mnl_attr_parse_payload(attributes.data(), attributes.size(), visit, &search);
    return search.found;
}

// A message's fixed header, and the attributes after it.
template <typename Header>
struct Message {
    explicit Message(const nlmsghdr& whole)
        : header(*static_cast<const Header*>(mnl_nlmsg_get_payload(&whole))),
          attributes(
              static_cast<const std::byte*>(mnl_nlmsg_get_payload_offset(&whole, sizeof(Header))),
              static_cast<const std::byte*>(mnl_nlmsg_get_payload_tail(&whole))) {}

    Bytes operator[](int type) const { return find_attribute(attributes, type); }

    const Header& header;
    Bytes attributes;
};

std::string as_text(Bytes bytes) {
    return bytes.empty()
               ? ""
               : std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size() - 1);
}

template <typename T>
std::optional<T> as(Bytes bytes) {
    return bytes.size() == sizeof(T) ? std::optional(wire::load<T>(bytes.data())) : std::nullopt;
}

std::optional<Gid> as_address(Bytes bytes) {
    return bytes.size() == 4 ? ipv4_gid(bytes.data()) : as<Gid>(bytes);
}

std::uint8_t family_of(const Gid& address) {
    return is_ipv4(address) ? AF_INET : AF_INET6;
}

void put_address(nlmsghdr* request, std::uint16_t type, const Gid& address) {
    const auto bytes = std::span(address).subspan(is_ipv4(address) ? ipv4_offset_in_gid : 0);
    mnl_attr_put(request, type, bytes.size(), bytes.data());
}

int call_reader(const nlmsghdr* message, void* reader) {
    (*static_cast<std::function<void(const nlmsghdr&)>*>(reader))(*message);
    return MNL_CB_OK;
}

}  // namespace

Netlink::Netlink(EventLoop& loop, unsigned interface, std::function<void(const News&)> on_news)
    : interface_(interface),
      on_news_(std::move(on_news)),
      buffer_(buffer_bytes),
      questions_(open(0, 0)),
      news_(open(news_groups, SOCK_NONBLOCK)),
      watch_(
          loop,
          checked_fd(::fcntl(mnl_socket_get_fd(news_.get()), F_DUPFD_CLOEXEC, 0), "watch netlink"),
          [this] { read_news(); }) {}

Netlink::Socket Netlink::open(unsigned groups, int flags) {
    Socket socket(mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | flags), mnl_socket_close);
    if (!socket || mnl_socket_bind(socket.get(), groups, MNL_SOCKET_AUTOPID) != 0) {
        throw_errno("open a netlink socket");
    }
    return socket;
}

template <typename Header>
nlmsghdr* Netlink::begin_request(std::uint16_t type, const Header& header) {
    nlmsghdr* request = mnl_nlmsg_put_header(buffer_.data());
    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | (type == RTM_GETADDR ? NLM_F_DUMP : NLM_F_ACK);
    request->nlmsg_seq = ++sequence_;
    std::memcpy(mnl_nlmsg_put_extra_header(request, sizeof header), &header, sizeof header);
    return request;
}

// False if the answer is an error, or a listing that a change cut short.
bool Netlink::ask(nlmsghdr* request, Reader read) {
    if (mnl_socket_sendto(questions_.get(), request, request->nlmsg_len) < 0) return false;
    int result = MNL_CB_OK;
    while (result == MNL_CB_OK) {
        const ssize_t size = mnl_socket_recvfrom(questions_.get(), buffer_.data(), buffer_.size());
        result = size < 0 ? MNL_CB_ERROR
                          : mnl_cb_run(buffer_.data(), size, sequence_, 0, call_reader, &read);
    }
    // What is left of this answer must not be taken for the next.
    while (::recv(mnl_socket_get_fd(questions_.get()), buffer_.data(), buffer_.size(),
                  MSG_DONTWAIT) > 0) {
    }
    return result == MNL_CB_STOP;
}

std::optional<InterfaceState> Netlink::state_of(unsigned interface) {
    std::optional<InterfaceState> state;
    const ifinfomsg which{.ifi_index = static_cast<int>(interface)};
    ask(begin_request(RTM_GETLINK, which), [&](const nlmsghdr& answer) {
        const Message<ifinfomsg> link(answer);
        // A VRF only chooses its members' routing table.
        const bool in_vrf =
            as_text(find_attribute(link[IFLA_LINKINFO], IFLA_INFO_SLAVE_KIND)) == "vrf";
        state = {.is_ethernet = link.header.ifi_type == ARPHRD_ETHER,
                 .kind = as_text(find_attribute(link[IFLA_LINKINFO], IFLA_INFO_KIND)),
                 .master = in_vrf ? 0 : as<unsigned>(link[IFLA_MASTER]).value_or(0),
                 .up = (link.header.ifi_flags & IFF_RUNNING) != 0,
                 .mac = as<MacAddress>(link[IFLA_ADDRESS]).value_or(MacAddress{}),
                 .mtu = as<std::uint32_t>(link[IFLA_MTU]).value_or(0),
                 .most_queues = as<std::uint32_t>(link[IFLA_NUM_RX_QUEUES]).value_or(1)};
    });
    return state;
}

std::vector<LinkAddress> Netlink::addresses() {
    std::vector<LinkAddress> found;
    const auto read = [&](const nlmsghdr& answer) {
        const Message<ifaddrmsg> address(answer);
        // On a point-to-point link, IFA_ADDRESS is the other end's.
        const auto gid = as_address(address[address[IFA_LOCAL].empty() ? IFA_ADDRESS : IFA_LOCAL]);
        if (gid && address.header.ifa_index == interface_ &&
            (address.header.ifa_flags & IFA_F_DADFAILED) == 0) {
            const unsigned prefix =
                address.header.ifa_prefixlen + (is_ipv4(*gid) ? ipv4_prefix_offset : 0);
            found.push_back({*gid, static_cast<std::uint8_t>(prefix)});
        }
    };
    for (int tries = 0; tries < 8; ++tries) {
        found.clear();
        if (ask(begin_request(RTM_GETADDR, ifaddrmsg{}), read)) break;
    }
    return found;
}

// Rules may choose a table by the source, the interface or the port. The first two may be left 0.
nlmsghdr* Netlink::begin_route_request(const AddressPair& pair, unsigned interface,
                                       unsigned flags) {
    const std::uint8_t bits = is_ipv4(pair.destination) ? 32 : 128;
    const bool has_source = !is_wildcard(pair.source);
    nlmsghdr* request =
        begin_request(RTM_GETROUTE, rtmsg{.rtm_family = family_of(pair.destination),
                                          .rtm_dst_len = bits,
                                          .rtm_src_len = has_source ? bits : std::uint8_t{0},
                                          .rtm_flags = flags});
    put_address(request, RTA_DST, pair.destination);
    if (has_source) put_address(request, RTA_SRC, pair.source);
    if (interface != 0) mnl_attr_put_u32(request, RTA_OIF, interface);
    mnl_attr_put_u8(request, RTA_IP_PROTO, IPPROTO_UDP);
    mnl_attr_put_u16(request, RTA_DPORT, htons(wire::roce_udp_port));
    return request;
}

std::optional<Gid> Netlink::preferred_source(const Gid& destination) {
    std::optional<Gid> source;
    ask(begin_route_request({{}, destination}, 0, 0), [&](const nlmsghdr& answer) {
        const Message<rtmsg> route(answer);
        if (as<unsigned>(route[RTA_OIF]) == interface_)
            source = as_address(route[RTA_PREFSRC]).value_or(Gid{});
    });
    return source;
}

bool Netlink::has_route(const AddressPair& pair) {
    return next_hop(pair) &&
           ask(begin_route_request(pair, interface_, RTM_F_FIB_MATCH), [](const nlmsghdr&) {});
}

std::optional<MacAddress> Netlink::local_mac(const Gid& address) {
    std::optional<unsigned> owner;
    ask(begin_route_request({{}, address}, 0, RTM_F_FIB_MATCH), [&](const nlmsghdr& answer) {
        const Message<rtmsg> route(answer);
        if (route.header.rtm_type == RTN_LOCAL) owner = as<unsigned>(route[RTA_OIF]);
    });
    const std::optional<InterfaceState> found = owner ? state_of(*owner) : std::nullopt;
    return found && found->is_ethernet ? std::optional(found->mac) : std::nullopt;
}

// Given a source, IPv6 takes the interface only as a hint.
std::optional<Gid> Netlink::next_hop(const AddressPair& pair) {
    std::optional<Gid> hop;
    const Reader read = [&](const nlmsghdr& answer) {
        const Message<rtmsg> route(answer);
        if (route.header.rtm_type != RTN_UNICAST || as<unsigned>(route[RTA_OIF]) != interface_)
            return;
        const Bytes via = route[RTA_VIA];  // a gateway of the other IP version
        hop = as_address(via.empty() ? route[RTA_GATEWAY] : via.subspan(sizeof(sa_family_t)))
                  .value_or(pair.destination);
    };
    ask(begin_route_request(pair, interface_, 0), read);
    if (!hop) ask(begin_route_request({{}, pair.destination}, interface_, 0), read);
    return hop;
}

KernelNeighbour Netlink::neighbour(const Gid& address) {
    nlmsghdr* request = begin_request(
        RTM_GETNEIGH,
        ndmsg{.ndm_family = family_of(address), .ndm_ifindex = static_cast<int>(interface_)});
    put_address(request, NDA_DST, address);
    KernelNeighbour found;
    ask(request, [&](const nlmsghdr& answer) {
        const Message<ndmsg> entry(answer);
        found = {as<MacAddress>(entry[NDA_LLADDR]),
                 (entry.header.ndm_state & (NUD_REACHABLE | NUD_PERMANENT | NUD_NOARP)) != 0};
    });
    return found;
}

// News only says what to ask about again, so when some is lost, everything is asked about.
void Netlink::read_news() {
    News news;
    Reader read = [&](const nlmsghdr& message) { note(message, news); };
    for (unsigned reads = 0; reads < max_reads_of_news; ++reads) {
        const ssize_t size = mnl_socket_recvfrom(news_.get(), buffer_.data(), buffer_.size());
        if (size < 0 && errno == EAGAIN) break;
        if (size < 0 || mnl_cb_run(buffer_.data(), size, 0, 0, call_reader, &read) < 0) {
            news.interface = news.routes = true;
        }
    }
    on_news_(news);
}

void Netlink::note(const nlmsghdr& message, News& news) const {
    const auto is_ours = [this](auto index) { return static_cast<unsigned>(index) == interface_; };
    switch (message.nlmsg_type) {
        case RTM_NEWLINK:
        case RTM_DELLINK:
            news.interface |= is_ours(Message<ifinfomsg>(message).header.ifi_index);
            break;
        case RTM_NEWADDR:
        case RTM_DELADDR:
            news.interface |= is_ours(Message<ifaddrmsg>(message).header.ifa_index);
            break;
        case RTM_NEWNEIGH:
        case RTM_DELNEIGH: {
            const Message<ndmsg> entry(message);
            const std::optional<Gid> address = as_address(entry[NDA_DST]);
            if (address && is_ours(entry.header.ndm_ifindex)) news.neighbours.push_back(*address);
            break;
        }
        default:
            news.routes = true;
    }
}

}  // namespace uroce
