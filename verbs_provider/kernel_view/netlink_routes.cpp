// NETLINK_ROUTE. Sockets cannot use what is added here, so it keeps out of their programs' way: an
// interface is shown to those who ask for it, and a link's routes are in a table of their own.
#include <linux/if_arp.h>
#include <linux/rtnetlink.h>

#include "verbs_provider/kernel_view/netlink.hpp"
#include "verbs_provider/kernel_view/shown_links.hpp"

namespace uroce::provider::netlink {
namespace {

std::uint8_t family_of(const Gid& address) {
    return is_ipv4(address) ? AF_INET : AF_INET6;
}

bool is_wanted(const Gid& address, const Request& request) {
    const auto family = read_as<rtgenmsg>(request.body).rtgen_family;
    return address != Gid{} && (family == AF_UNSPEC || family == family_of(address));
}

std::uint8_t prefix_length(const LinkAddress& own) {
    return static_cast<std::uint8_t>(own.prefix_bits - (is_ipv4(own.gid) ? ipv4_prefix_offset : 0));
}

Message with_address(Message message, std::uint16_t attribute, const Gid& address) {
    return is_ipv4(address) ? message.put(attribute, ipv4_of(address))
                            : message.put(attribute, address);
}

Message interface_of(const ShownLink& link, const Interface& own) {
    const unsigned flags = IFF_UP | (link.info.up ? IFF_RUNNING | IFF_LOWER_UP : 0);
    const std::uint8_t state = link.info.up ? IF_OPER_UP : IF_OPER_DOWN;
    return Message{RTM_NEWLINK}
        .append(ifinfomsg{
            .ifi_type = ARPHRD_ETHER, .ifi_index = static_cast<int>(own.index), .ifi_flags = flags})
        .put_text(IFLA_IFNAME, own.name)
        .put(IFLA_MTU, link.info.mtu_bytes)
        .put(IFLA_TXQLEN, std::uint32_t{0})
        .put(IFLA_OPERSTATE, state)
        .put(IFLA_ADDRESS, link.info.mac);
}

Answer addresses_of(const ShownLink& link, const Interface& own, const Request& request) {
    Answer answer;
    for (const LinkAddress& address : link.info.gid_table()) {
        if (!is_wanted(address.gid, request)) continue;
        Message message{RTM_NEWADDR};
        message.append(ifaddrmsg{family_of(address.gid), prefix_length(address), IFA_F_PERMANENT,
                                 RT_SCOPE_UNIVERSE, own.index});
        answer.messages.push_back(
            with_address(with_address(message, IFA_ADDRESS, address.gid), IFA_LOCAL, address.gid));
    }
    return answer;
}

void add_routes(const ShownLink& link, const Request& request, Answer& answer) {
    const auto route = [&, interface = link.interface().index](
                           const Gid& address, std::uint8_t length, std::uint8_t scope) {
        return Message{RTM_NEWROUTE}
            .append(rtmsg{.rtm_family = family_of(address),
                          .rtm_dst_len = length,
                          .rtm_table = RT_TABLE_COMPAT,
                          .rtm_protocol = RTPROT_STATIC,
                          .rtm_scope = scope,
                          .rtm_type = RTN_UNICAST})
            .put(RTA_TABLE, link.device.index)
            .put(RTA_OIF, interface);
    };
    for (const LinkAddress& own : link.info.gid_table()) {
        if (!is_wanted(own.gid, request)) continue;
        Gid subnet = netmask_of(own.prefix_bits);
        std::ranges::transform(subnet, own.gid, subnet.begin(), std::bit_and{});
        answer.messages.push_back(
            with_address(route(own.gid, prefix_length(own), RT_SCOPE_LINK), RTA_DST, subnet));
    }
    for (const Gid& gateway : link.info.gateways) {
        if (!is_wanted(gateway, request)) continue;
        answer.messages.push_back(
            with_address(route(gateway, 0, RT_SCOPE_UNIVERSE), RTA_GATEWAY, gateway));
    }
}

std::optional<Answer> about_routes(const Request& request) {
    if (!request.is_dump()) return std::nullopt;
    const auto wanted = read_as<std::uint32_t>(request.attribute(RTA_OIF, sizeof(rtmsg)));
    const bool asks_for_one_table = read_as<rtmsg>(request.body).rtm_table != RT_TABLE_UNSPEC ||
                                    !request.attribute(RTA_TABLE, sizeof(rtmsg)).empty();
    Answer answer{.is_whole = is_beyond_kernels(wanted)};
    if (asks_for_one_table) return answer;
    for (const ShownLink& link : shown_links()) {
        if (wanted == 0 || wanted == link.interface().index) add_routes(link, request, answer);
    }
    return answer;
}

}  // namespace

std::optional<Answer> answer_about_routes(const Request& request) {
    if (request.header.nlmsg_type == RTM_GETROUTE) return about_routes(request);
    const bool wants_interface = request.header.nlmsg_type == RTM_GETLINK;
    if (wants_interface == request.is_dump()) return std::nullopt;
    // Both kinds of request have the index at this place.
    const std::uint32_t index = read_as<ifaddrmsg>(request.body).ifa_index;
    std::string_view name =
        wants_interface ? request.attribute(IFLA_IFNAME, sizeof(ifinfomsg)) : "";
    name = name.substr(0, name.find('\0'));
    if (!is_beyond_kernels(index) && name.empty()) return std::nullopt;
    for (const ShownLink& link : shown_links()) {
        const Interface own = link.interface();
        if (!own.is_made_up || (own.index != index && own.name != name)) continue;
        return wants_interface ? Answer{{interface_of(link, own)}}
                               : addresses_of(link, own, request);
    }
    return std::nullopt;
}

}  // namespace uroce::provider::netlink
