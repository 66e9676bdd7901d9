// RoCE's connection manager: the verbs core's ids, connected by InfiniBand's messages.
#pragma once

#include "roce_engine/management/connections.hpp"
#include "verbs_core/cm/ids.hpp"

namespace uroce::cm {

class Manager final : public Ids {
public:
    Manager(IdsHost& host, DatagramSender& sender, const abi::LinkInfo& link,
            const Randomness& random)
        : Ids(host, link, ~Randomness(random)()), connections_(*this, sender, link_, random) {}

    void handle(const ManagementDatagram& datagram, Time now) {
        now_ = now;
        connections_.handle(datagram, now);
    }

    void handle_timeout(Time now) {
        now_ = now;
        connections_.handle_timeout(now);
        poll_resolutions();
    }

    Time next_deadline() const { return std::min(connections_.next_deadline(), next_resolution()); }
    const Counters& counters() const { return connections_.counters(); }
    std::size_t connection_count() const { return connections_.size(); }
    bool is_disconnecting() const { return connections_.is_disconnecting(); }

private:
    Connector& connector() override { return connections_; }

    Connections connections_;
};

}  // namespace uroce::cm
