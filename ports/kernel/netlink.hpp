// Questions to the kernel about one interface, and news of it, by routing netlink.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "common/net/neighbour_source.hpp"
#include "common/os/event_loop.hpp"

struct mnl_socket;
struct nlmsghdr;

namespace uroce {

struct InterfaceState {
    bool is_ethernet = false;
    std::string kind;     // such as "veth", and empty for hardware
    unsigned master = 0;  // the bridge or bond that takes what it receives
    bool up = false;
    MacAddress mac{};
    std::uint32_t mtu = 0;
    std::uint32_t most_queues = 1;  // to receive on
};

struct KernelNeighbour {
    std::optional<MacAddress> mac;
    bool is_fresh = false;  // the kernel sees no need to ask again
};

class Netlink {
public:
    struct News {
        bool interface = false;  // its state or its addresses
        bool routes = false;
        std::vector<Gid> neighbours;
    };

    Netlink(EventLoop& loop, unsigned interface, std::function<void(const News&)> on_news);

    // Nothing once the interface is gone.
    std::optional<InterfaceState> state() { return state_of(interface_); }
    std::vector<LinkAddress> addresses();
    // Nothing if no route leads there through the interface. IPv4 then tries it as a neighbour.
    std::optional<Gid> next_hop(const AddressPair& pair);
    // Whether the tables really have such a route.
    bool has_route(const AddressPair& pair);
    // The source that the kernel would choose, if it would choose the interface.
    std::optional<Gid> preferred_source(const Gid& destination);
    KernelNeighbour neighbour(const Gid& address);
    // The MAC of this machine's interface that has the address, if one has.
    std::optional<MacAddress> local_mac(const Gid& address);

private:
    using Socket = std::unique_ptr<mnl_socket, int (*)(mnl_socket*)>;
    using Reader = std::function<void(const nlmsghdr&)>;

    static Socket open(unsigned groups, int flags);
    template <typename Header>
    nlmsghdr* begin_request(std::uint16_t type, const Header& header);
    bool ask(nlmsghdr* request, Reader read);
    nlmsghdr* begin_route_request(const AddressPair& pair, unsigned interface, unsigned flags);
    std::optional<InterfaceState> state_of(unsigned interface);
    void read_news();
    void note(const nlmsghdr& message, News& news) const;

    unsigned interface_;
    std::function<void(const News&)> on_news_;
    std::vector<char> buffer_;
    std::uint32_t sequence_ = 0;
    Socket questions_;
    Socket news_;
    Watch watch_;
};

}  // namespace uroce
