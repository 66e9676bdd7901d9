// From an address vector to the headers and the fate of its frames.
#include "roce_engine/transport/core.hpp"

namespace uroce {
namespace {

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

// The ECN bits are the NIC's to set, and nothing would slow the management QP.
bool Core::find_route(Route& route, const abi::AddressVector& path, Qpn source, Qpn destination) {
    const CongestionSettings& settings = config.congestion;
    const unsigned dscp = settings.dscp_for(path.traffic_class);
    const bool reacts = settings.dcqcn && source != Qpn::management;
    return complete_route(
        route, path,
        {.source_qpn = source,
         .destination_qpn = is_multicast(path.destination) ? Qpn::multicast : destination,
         .traffic_class =
             static_cast<std::uint8_t>(dscp << 2 | (reacts ? wire::ecn::capable : 0))});
}

bool Core::find_cnp_route(Route& route, abi::AddressVector path, Qpn destination) {
    path.service_level = cnp_priority();
    return complete_route(route, path,
                          {.destination_qpn = destination,
                           .traffic_class = static_cast<std::uint8_t>(
                               config.congestion.cnp_dscp << 2 | wire::ecn::capable),
                           .carries_cnps = true});
}

bool Core::complete_route(Route& route, const abi::AddressVector& path, wire::Flow flow) {
    const Gid* own = source_for(config, path);
    const NeighbourTable::Answer answer =
        own != nullptr ? neighbours.resolve(path.destination, now)
                       : NeighbourTable::Answer{Reachability::unreachable, {}};
    if (answer.reachability == Reachability::pending) return false;

    flow.source_mac = config.mac;
    flow.destination_mac = answer.mac;
    flow.source = own != nullptr ? *own : Gid{};
    flow.destination = path.destination;
    flow.flow_label = path.flow_label;
    flow.hop_limit = path.hop_limit;
    flow.vlan = config.vlan;
    flow.priority = path.service_level;
    route.headers = wire::HeaderTemplate(flow);
    route.priority = config.congestion.priority_of(flow.traffic_class >> 2, flow.priority);
    // Packets for an absent host are made and dropped, so the QP meets an ordinary loss.
    const bool reachable = answer.reachability == Reachability::resolved;
    route.delivery = reachable ? delivery_for(config, path.destination) : Delivery::nowhere;
    route.neighbour_generation = reachable ? neighbours.generation() : 0;
    return true;
}

bool Core::renew_route(QpLink& turn) {
    QueuePair& qp = turn.qp;
    if (find_route(qp.route, qp.attributes.path, qp.number, Qpn{qp.attributes.destination_qpn})) {
        if (qp.type != abi::QpType::ud && config.index_of(qp.attributes.path.destination))
            screen_local_route(qp);
        return true;
    }
    resolving.push_back(turn);
    return false;
}

// A connected packet does not name the QP that sent it, and all QPs here have the same addresses.
// So another program's QP can be reached only by the one that it has connected to.
void Core::screen_local_route(QueuePair& qp) {
    const QueuePair* target = directory.qps.find(qp.attributes.destination_qpn);
    const bool connectable = target != nullptr && target->type != abi::QpType::ud;
    if (connectable && Qpn{target->attributes.destination_qpn} == qp.number) return;
    if (connectable && target->owner != qp.owner) qp.route.delivery = Delivery::nowhere;
    qp.route.neighbour_generation = 0;
}

void Core::forget_peer(const QueuePair& qp) {
    QueuePair* peer = directory.qps.find(qp.attributes.destination_qpn);
    if (peer != nullptr) peer->route.neighbour_generation = 0;
}

}  // namespace uroce
