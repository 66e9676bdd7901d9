// How a fabric is cabled.
#include <stdexcept>

#include "sim/fabric/fabric.hpp"

namespace uroce::sim {

Fabric::Fabric(const SwitchSettings& settings, const Topology& topology, std::uint64_t seed)
    : topology_(topology) {
    const auto& [hosts, leaves, spines] = topology;
    if (leaves == 0 ? hosts != 2 : hosts % leaves != 0 || (leaves > 1 && spines == 0)) {
        throw std::invalid_argument("leaves need equal numbers of hosts, and a spine between them");
    }
    for (unsigned host = 0; host < hosts; ++host) {
        const PortSettings& port = settings.port(leaves == 0 ? 0 : host);
        nodes_.push_back({.first_end = host});
        ends_.push_back({host, 0, Serializer(port.bits_per_second), port.cable_delay});
    }
    if (leaves == 0) {
        join(0, 1);
        return;
    }

    Random seeds(seed);
    const unsigned per_leaf = hosts / leaves;
    for (unsigned leaf = 0; leaf < leaves; ++leaf) {
        SwitchSettings own = settings;
        own.ports.assign(per_leaf + spines, settings.defaults);
        for (unsigned i = 0; i < per_leaf; ++i) own.ports[i] = settings.port(leaf * per_leaf + i);
        add_switch(std::move(own), seeds.bits(), spines);
        for (unsigned i = 0; i < per_leaf; ++i) join(leaf * per_leaf + i, end_of(leaf, i));
    }
    for (unsigned spine = 0; spine < spines; ++spine) {
        SwitchSettings own = settings;
        own.ports.assign(leaves, settings.defaults);
        add_switch(std::move(own), seeds.bits(), 0);
        for (unsigned leaf = 0; leaf < leaves; ++leaf) {
            join(end_of(leaf, per_leaf + spine), end_of(leaves + spine, leaf));
        }
    }
}

void Fabric::add_switch(SwitchSettings settings, std::uint64_t seed, unsigned uplinks) {
    Switch& model = switches_.emplace_back(std::move(settings), seed, uplinks);
    const auto node = static_cast<unsigned>(nodes_.size());
    nodes_.push_back({.model = &model, .first_end = static_cast<unsigned>(ends_.size())});
    for (unsigned index = 0; index < model.port_count(); ++index) {
        const PortSettings& port = model.settings().port(index);
        ends_.push_back({node, index, Serializer(port.bits_per_second), port.cable_delay});
    }
}

unsigned Fabric::end_of(unsigned switch_index, unsigned port) const {
    return nodes_[topology_.hosts + switch_index].first_end + port;
}

void Fabric::join(unsigned one, unsigned other) {
    ends_[one].peer = other;
    ends_[other].peer = one;
}

void Fabric::attach(unsigned host, Station& station) {
    if (host >= topology_.hosts) throw std::out_of_range("the fabric has no such host");
    nodes_[host].station = &station;
}

// A spine that only one direction of a flow crosses would flood it for ever. So the switches tell
// each other of their hosts, as they do under EVPN.
void Fabric::advertise(unsigned host, const MacAddress& address) {
    const unsigned per_leaf = topology_.hosts / topology_.leaves;
    const unsigned own_leaf = host / per_leaf;
    for (unsigned index = 0; index < switches_.size(); ++index) {
        if (index == own_leaf) continue;
        switches_[index].learn(address, index < topology_.leaves ? per_leaf : own_leaf);
    }
}

}  // namespace uroce::sim
