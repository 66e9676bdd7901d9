#include "dpdk_app/iwarp/link.hpp"

namespace uroce::iwarp {

TcpLink::TcpLink(const LinkSettings& wanted, Eal& eal, EventLoop& loop)
    : Link(wanted, eal),
      interface_(wanted, loop,
                 [this](bool new_gids) {
                     if (on_settings_change) on_settings_change(new_gids);
                     note_port_state(interface_.state().up);
                 }),
      dataplane_(wanted.core_count(), !wanted.cores.empty(), loop),
      cm_(*this, interface_, dataplane_, loop) {
    start_cores([this] { note_port_state(interface_.state().up); });
}

abi::LinkInfo TcpLink::describe() {
    const InterfaceState& state = interface_.state();
    abi::LinkInfo info = basic_info(state.mac, interface_.addresses());
    info.mtu_bytes = state.mtu;
    info.max_path_mtu_bytes = path_mtu_within(state.mtu);
    info.interface_index = info.loopback ? 0 : interface_.index();
    return info;
}

abi::Way TcpLink::way_to(const Gid& destination) {
    const bool loopback = settings().port.kind == PortKind::loopback;
    const abi::Way way = abi::way_by_addresses(interface_.addresses(), loopback, destination);
    if (loopback || way.reach == abi::Reach::none || way.reach == abi::Reach::own_address)
        return way;
    return way_by_route(way, interface_.addresses(), interface_.route_to(destination));
}

Link::Reading TcpLink::counters() {
    Reading reading{dataplane_.counters(), monotonic_now()};
    std::ranges::move(cm_.counters(), std::back_inserter(reading.counters));
    return reading;
}

}  // namespace uroce::iwarp
