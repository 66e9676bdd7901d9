// From an address vector to the headers and the fate of its frames.
#include "roce_engine/transport/core.hpp"

namespace uroce {
namespace {

constexpr std::uint8_t dscp_bits = 0xfc;  // the ECN bits are the NIC's to set

const Gid* source_for(const EngineConfig& config, const abi::AddressVector& path) {
    if (!config.has_address_at(path.source_index)) return nullptr;
    const Gid& chosen = config.addresses[path.source_index].gid;
    if (is_ipv4(chosen) == is_ipv4(path.destination)) return &chosen;
    // Programs join IPv6 groups whatever their own GID is.
    return is_multicast(path.destination) ? config.address_towards(path.destination) : nullptr;
}

Delivery delivery_for(const EngineConfig& config, const Gid& destination) {
    if (config.loopback) return Delivery::port;
    if (is_multicast(destination)) return Delivery::port_and_self;
    return config.index_of(destination) ? Delivery::self : Delivery::port;
}

}  // namespace

bool Core::find_route(Route& route, const abi::AddressVector& path, Qpn source, Qpn destination) {
    const Gid* own = source_for(config, path);
    const NeighbourTable::Answer answer =
        own != nullptr ? neighbours.resolve(path.destination, now)
                       : NeighbourTable::Answer{Reachability::unreachable, {}};
    if (answer.reachability == Reachability::pending) return false;

    route.headers = wire::HeaderTemplate(
        {config.mac, answer.mac, own != nullptr ? *own : Gid{}, path.destination, source,
         is_multicast(path.destination) ? Qpn::multicast : destination, path.flow_label,
         static_cast<std::uint8_t>(path.traffic_class & dscp_bits), path.hop_limit, config.vlan,
         path.service_level});
    // Packets for an absent host are made and dropped, so the QP meets an ordinary loss.
    const bool reachable = answer.reachability == Reachability::resolved;
    route.delivery = reachable ? delivery_for(config, path.destination) : Delivery::nowhere;
    route.neighbour_generation = reachable ? neighbours.generation() : 0;
    return true;
}

bool Core::renew_route(QpLink& turn) {
    QueuePair& qp = turn.qp;
    if (find_route(qp.route, qp.attributes.path, qp.number, Qpn{qp.attributes.destination_qpn})) {
        return true;
    }
    resolving.push_back(turn);
    return false;
}

}  // namespace uroce
