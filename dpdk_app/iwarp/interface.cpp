#include "dpdk_app/iwarp/interface.hpp"

namespace uroce::iwarp {
namespace {

// Through `lo` the kernel delivers to any of the host's IPv4 addresses, but only to its own IPv6
// ones.
std::vector<LinkAddress> served_by_lo(std::vector<LinkAddress> addresses,
                                      const std::vector<LinkAddress>& of_lo) {
    std::erase_if(addresses, [&](const LinkAddress& address) {
        return !is_ipv4(address.gid) &&
               std::ranges::count(of_lo, address.gid, &LinkAddress::gid) == 0;
    });
    return addresses;
}

}  // namespace

Interface::Interface(const LinkSettings& settings, EventLoop& loop,
                     std::function<void(bool)> on_change)
    : is_loopback_(settings.port.kind == PortKind::loopback),
      index_(blaming("netdev",
                     [&] { return find_interface(is_loopback_ ? "lo" : settings.port.argument); })),
      on_change_(std::move(on_change)),
      netlink_(loop, index_, [this](const Netlink::News& news) { follow(news); }),
      state_(netlink_.state().value_or(InterfaceState{})),
      addresses_(is_loopback_ ? served_by_lo(settings.addresses, netlink_.addresses())
                              : gids_.follow(netlink_.addresses())) {
    if (state_.master != 0)
        throw SettingError(Error(EINVAL, advice_on_master(settings.port.argument, state_.master)),
                           "netdev");
    if (is_loopback_ && !state_.up)
        throw Error(
            ENETDOWN,
            "iWARP on loopback needs the interface lo, which is down; run `ip link set lo up`");
}

bool Interface::reaches(const AddressPair& pair) {
    return std::ranges::count(addresses_, pair.destination, &LinkAddress::gid) != 0 ||
           (!is_loopback_ && netlink_.has_route(pair));
}

void Interface::follow(const Netlink::News& news) {
    if (!news.interface) return;
    state_ = netlink_.state().value_or(InterfaceState{.mac = state_.mac, .mtu = state_.mtu});
    const std::vector<LinkAddress> before = addresses_;
    if (!is_loopback_) addresses_ = gids_.follow(netlink_.addresses());
    on_change_(!same_table(before, addresses_));
}

}  // namespace uroce::iwarp
