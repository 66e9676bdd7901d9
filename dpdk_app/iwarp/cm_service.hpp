// iWARP's connection manager: the verbs core's ids, connected by TCP.
#pragma once

#include "dpdk_app/cm/service.hpp"
#include "dpdk_app/iwarp/connections.hpp"
#include "dpdk_app/iwarp/interface.hpp"

namespace uroce::iwarp {

class TcpCmService final : public CmService, private cm::Ids {
public:
    TcpCmService(Link& link, Interface& interface, TcpDataplane& dataplane, EventLoop& loop);

    cm::Ids& ids() override { return *this; }
    std::size_t connection_count() const override { return connections_.size(); }
    NamedCounters counters() const { return connections_.counters(); }

private:
    cm::Connector& connector() override { return connections_; }
    Reachability resolve(const AddressPair& pair) override;
    bool is_disconnecting() const override { return connections_.size() != 0; }
    void flush() override { next_look_.set(next_resolution()); }

    Interface& interface_;
    Connections connections_;
    Alarm next_look_;
};

}  // namespace uroce::iwarp
