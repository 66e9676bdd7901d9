// Sends RoCE packets through ordinary UDP sockets, whose headers the kernel writes.
//
// The ICRC covers the IPv4 id, so it must be foreseen. A socket that is not connected and may not
// fragment gives each datagram the id 0, and the packets of a batch count up from there.
#pragma once

#include "common/net/port_spec.hpp"
#include "ports/kernel/batches/batch_sender.hpp"

namespace uroce {

// Stands for the Ethernet address of another of this machine's interfaces. The kernel reaches those
// through no interface at all.
inline constexpr MacAddress this_machines_mac{};

class UdpSender final : public BatchSender {
public:
    UdpSender(unsigned interface, const PortSpec& spec);

private:
    // A source port takes a socket, so flows share a few. That is enough to spread them over paths
    // and receive queues.
    static constexpr unsigned ports_per_family = 16;

    struct Source {
        UniqueFd socket;
        std::uint16_t port;  // its remainder by ports_per_family is its place
        Lane lane;
    };
    struct Front {
        SocketAddress to;
        alignas(cmsghdr) std::array<std::byte, 96> control;
    };

    Lane lane_of(const Frame& frame) const override;
    msghdr compose(const Draft& draft) override;
    const UniqueFd& socket_set_to(const Lane& lane) override;

    unsigned interface_;
    std::array<Source, 2 * ports_per_family> sources_{};  // IPv4's, and then IPv6's
    std::array<Front, max_burst_frames> fronts_{};
};

}  // namespace uroce
