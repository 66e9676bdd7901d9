// The Ethernet address through which a port reaches each of its peers. It outlives the port's
// engines, which ask it in place of the network.
#pragma once

#include <map>

#include "lab/tester/orders.hpp"
#include "roce_engine/ethernet/neighbour_table.hpp"

namespace uroce::tester {

class NextHops final : public NeighbourSource {
public:
    explicit NextHops(const TesterPortSettings& settings)
        : peers_(settings.peers), config_(config_for(settings)), fixed_(peers_.size()) {}

    static EngineConfig config_for(const TesterPortSettings& settings) {
        EngineConfig config{.mac = settings.mac, .addresses = {settings.address}};
        if (settings.gateway) config.gateways = {*settings.gateway};
        config.vlan = settings.vlan;
        config.max_neighbours = 1024;
        return config;
    }

    NeighbourTable& table() { return table_; }
    const NeighbourTable& table() const { return table_; }

    // For a peer at the other end of the cable, whatever the subnets say.
    void fix(unsigned peer, const MacAddress& mac) { fixed_[peer] = mac; }

    // Asks the network if need be.
    std::optional<MacAddress> look_up(unsigned peer, Time now) {
        if (fixed_[peer]) return fixed_[peer];
        const NeighbourTable::Answer answer = table_.resolve({.destination = peers_[peer]}, now);
        if (answer.reachability != Reachability::resolved) return std::nullopt;
        return answer.mac;
    }

    // Engines find only the peers that have been kept.
    void keep(unsigned peer, Time now) {
        if (const auto mac = look_up(peer, now)) kept_[peers_[peer]] = *mac;
    }

    std::optional<NextHop> find(const AddressPair& pair) const override {
        const auto found = kept_.find(pair.destination);
        return found != kept_.end() ? std::optional(NextHop{found->second}) : std::nullopt;
    }
    void ask(const AddressPair& /*pair*/) override {}

private:
    const std::vector<Gid>& peers_;
    EngineConfig config_;
    NeighbourTable table_{config_};
    std::vector<std::optional<MacAddress>> fixed_;
    std::map<Gid, MacAddress> kept_;
};

}  // namespace uroce::tester
