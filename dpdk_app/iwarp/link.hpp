// An iWARP link: an interface of the kernel's, and the engines that use TCP on it.
#pragma once

#include "dpdk_app/iwarp/cm_service.hpp"
#include "dpdk_app/link.hpp"

namespace uroce::iwarp {

class TcpLink final : public Link {
public:
    TcpLink(const LinkSettings& wanted, Eal& eal, EventLoop& loop);
    ~TcpLink() override { stop_cores(); }

    Dataplane& dataplane() override { return dataplane_; }
    CmService& cm() override { return cm_; }

    abi::LinkInfo describe() override;
    abi::Way way_to(const Gid& destination) override;
    std::string driver() const override { return "tcp"; }
    Reading counters() override;

private:
    Interface interface_;
    TcpDataplane dataplane_;
    TcpCmService cm_;
};

}  // namespace uroce::iwarp
