// Runs the connection manager on the control thread. This is the side that programs see, and each
// transport adds the side that makes the connections.
#pragma once

#include "common/os/clock.hpp"
#include "common/os/event_loop.hpp"
#include "dpdk_app/clients/exchange.hpp"
#include "dpdk_app/clients/quota.hpp"
#include "dpdk_app/cm/channel_signal.hpp"
#include "verbs_core/cm/ids.hpp"
#include "verbs_core/counters.hpp"

namespace uroce {

class Link;

class CmService : protected cm::IdsHost {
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
        cm::Ids::SessionId id_;
    };

    CmService(const CmService&) = delete;
    CmService& operator=(const CmService&) = delete;

    void handle_link_change();
    // Runs the loop until the peers know that their connections have ended, or for about a second.
    void await_disconnections(EventLoop& loop);

    virtual cm::Ids& ids() = 0;
    virtual std::size_t connection_count() const = 0;

protected:
    explicit CmService(Link& link) : link_(link) {}
    ~CmService() = default;

    virtual bool is_disconnecting() const = 0;
    // Follows everything that the ids are given to do.
    virtual void flush() = 0;

    const Caller& caller_of(cm::Ids::SessionId session) const { return *callers_.at(session); }

private:
    struct Channel {
        Charge charge;
        ChannelSignal signal;
    };

    bool awaits_listener(std::uint64_t service) override;
    void wake(abi::Handle channel) override { channels_.at(channel).signal.set(); }
    void lull(abi::Handle channel) override { channels_.at(channel).signal.clear(); }

    Link& link_;
    const Time started_at_ = monotonic_now();
    std::unordered_map<cm::Ids::SessionId, const Caller*> callers_;
    std::unordered_map<abi::Handle, Channel> channels_;
};

}  // namespace uroce
