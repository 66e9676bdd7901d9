// Runs the connection manager on the control thread, between programs and the dataplane.
#pragma once

#include "dpdk_app/clients/exchange.hpp"
#include "dpdk_app/clients/quota.hpp"
#include "dpdk_app/cm/channel_signal.hpp"
#include "dpdk_app/cm/closed_listeners.hpp"
#include "dpdk_app/link.hpp"
#include "dpdk_app/management/management_qp.hpp"
#include "roce_engine/management/manager.hpp"

namespace uroce {

class CmService final : private cm::ManagerHost {
public:
    // One program's dealings with the connection manager. When it ends, its peers are told.
    class Session {
    public:
        Session(CmService& service, const Caller& caller);
        Session(const Session&) = delete;
        Session& operator=(const Session&) = delete;
        ~Session();

        // False if the request is not the connection manager's.
        bool serve(Exchange& exchange);

        template <typename Request>
        typename Request::Reply answer(const Request& request, Exchange& exchange);
        abi::Created answer(const abi::CmCreateChannel& request, Exchange& exchange);
        abi::Nothing answer(const abi::CmDestroyChannel& request, Exchange& exchange);

    private:
        template <typename Request>
        typename Request::Reply call(const Request& request);

        void check_qp_is_own(std::uint32_t qpn) const;

        CmService& service_;
        const Caller& caller_;
        Charge for_session_;
        Charge for_pidfd_and_pipe_;
        UniqueFd end_of_session_;  // a pipe that is never written, and whose readers see it close
        std::unordered_set<abi::Handle> channels_;
        cm::Manager::SessionId id_;
    };

    CmService(Link& link, ManagementQp& qp, EventLoop& loop);
    CmService(const CmService&) = delete;
    CmService& operator=(const CmService&) = delete;
    ~CmService();

    void handle_link_change() { manager_.set_link(link_.describe()); }
    // Runs the loop until the peers have answered every DREQ, or for about a second.
    void await_disconnections(EventLoop& loop);
    const cm::Manager& manager() const { return manager_; }

private:
    struct Channel {
        Charge charge;
        ChannelSignal signal;
    };

    void send(const ManagementDatagram& datagram) override { outbox_.push_back(datagram); }
    Reachability resolve(const AddressPair& pair) override;
    bool awaits_listener(std::uint64_t service) override;
    void wake(abi::Handle channel) override { channels_.at(channel).signal.set(); }
    void lull(abi::Handle channel) override { channels_.at(channel).signal.clear(); }

    // Follows everything that the manager is given to do.
    void flush();

    Link& link_;
    ManagementQp& qp_;
    const Time started_at_ = monotonic_now();
    cm::ClosedListeners closed_listeners_;
    cm::Manager manager_;
    Alarm timeout_;
    std::vector<ManagementDatagram> outbox_;
    std::unordered_map<abi::Handle, Channel> channels_;
};

}  // namespace uroce
