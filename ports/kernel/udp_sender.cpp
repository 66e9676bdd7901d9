#include "ports/kernel/udp_sender.hpp"

#include <netinet/udp.h>

#include <cassert>

#include "common/os/entropy.hpp"
#include "common/os/sockets.hpp"

namespace uroce {
namespace {

constexpr unsigned first_roce_source_port = 0xc000, roce_source_ports = 0x4000;

// The engine turns its own multicasts round. "Probing" forbids fragments, as RoCE does.
void set_up(const UniqueFd& socket, bool ipv6) {
    const char* action = "set up a UDP socket";
    if (ipv6) {
        set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 1, action);
        set_option(socket, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE, action);
        set_option(socket, IPPROTO_IPV6, IPV6_DONTFRAG, 1, action);
        set_option(socket, IPPROTO_IPV6, IPV6_MULTICAST_LOOP, 0, action);
    } else {
        set_option(socket, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE, action);
        set_option(socket, IPPROTO_IP, IP_MULTICAST_LOOP, 0, action);
    }
}

std::uint16_t bind_any_port(const UniqueFd& socket, bool ipv6, unsigned remainder, unsigned step) {
    const std::uint64_t start = unguessable_number() % roce_source_ports * step + remainder;
    for (unsigned offset = 0; offset < roce_source_ports; offset += step) {
        const auto port = static_cast<std::uint16_t>(first_roce_source_port +
                                                     (start + offset) % roce_source_ports);
        if (try_bind(socket, socket_address_of(ipv6 ? Gid{} : any_ipv4, port))) return port;
    }
    throw Error(EBUSY, "too few UDP ports from 49152 up are free");
}

template <typename Value>
void add_control(msghdr& message, int level, int type, const Value& value) {
    auto* at = static_cast<std::byte*>(message.msg_control) + message.msg_controllen;
    wire::store(at, cmsghdr{CMSG_LEN(sizeof value), level, type});
    wire::store(at + CMSG_LEN(0), value);
    message.msg_controllen += CMSG_SPACE(sizeof value);
}

}  // namespace

UdpSender::UdpSender(unsigned interface, const PortSpec& spec) : interface_(interface) {
    for (unsigned place = 0; place < sources_.size(); ++place) {
        const bool ipv6 = place >= ports_per_family;
        Source& source = sources_[place];
        source.socket = deaf_socket(0, ipv6 ? AF_INET6 : AF_INET, SOCK_DGRAM);
        if (!source.socket) continue;
        set_up(source.socket, ipv6);
        set_send_buffer(source.socket, spec.transmit_ring_frames);
        source.port =
            bind_any_port(source.socket, ipv6, place % ports_per_family, ports_per_family);
    }
}

// Only RoCE packets come here: a link on this port has no pauses or ARP of its own.
BatchSender::Lane UdpSender::lane_of(const Frame& frame) const {
    assert(Envelope::is_around(frame));
    const Envelope envelope(frame.data);
    const unsigned place =
        (envelope.is_ipv6() ? ports_per_family : 0) + envelope.source_port() % ports_per_family;
    return {static_cast<std::uint8_t>(place), envelope.traffic_class(), frame.priority};
}

msghdr UdpSender::compose(const Draft& draft) {
    const Frame& first = draft.frames.front();
    const Envelope envelope(first.data);
    stamp_batch(draft.frames, sources_[lane_of(first).socket].port);
    list_payloads(draft.frames, draft.pieces);

    Front& front = fronts_[draft.number];
    front.to = socket_address_of(envelope.destination(), wire::roce_udp_port);
    msghdr message{&front.to, sizeof front.to, draft.pieces, draft.frames.size(), &front.control};
    const unsigned interface = envelope.destination_mac() == this_machines_mac ? 0 : interface_;
    if (envelope.is_ipv6()) {
        add_control(message, IPPROTO_IPV6, IPV6_PKTINFO,
                    in6_pktinfo{std::bit_cast<in6_addr>(envelope.source()), interface});
        add_control(message, IPPROTO_IPV6, IPV6_HOPLIMIT, int{envelope.hop_limit()});
    } else {
        add_control(message, IPPROTO_IP, IP_PKTINFO,
                    in_pktinfo{static_cast<int>(interface), ipv4_of(envelope.source())});
        add_control(message, IPPROTO_IP, IP_TTL, int{envelope.hop_limit()});
    }
    if (draft.frames.size() > 1) {
        add_control(message, IPPROTO_UDP, UDP_SEGMENT,
                    static_cast<std::uint16_t>(draft.pieces[0].iov_len));
    }
    return message;
}

// Giving IPv4 a traffic class, in either way, also chooses a priority. So the priority comes after.
const UniqueFd& UdpSender::socket_set_to(const Lane& lane) {
    Source& source = sources_[lane.socket];
    if (std::exchange(source.lane, lane) == lane) return source.socket;
    const bool ipv6 = lane.socket >= ports_per_family;
    try_option(source.socket, ipv6 ? int{IPPROTO_IPV6} : IPPROTO_IP, ipv6 ? IPV6_TCLASS : IP_TOS,
               int{lane.traffic_class});
    set_priority(source.socket, lane.priority);
    return source.socket;
}

}  // namespace uroce
