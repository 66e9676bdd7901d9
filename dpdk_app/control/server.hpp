// The control socket: who is connected, and when the link should leave.
#pragma once

#include <list>

#include "dpdk_app/clients/client.hpp"
#include "dpdk_app/cm/service.hpp"
#include "dpdk_app/control/report.hpp"
#include "dpdk_app/control/sysfs_tree.hpp"
#include "dpdk_app/link.hpp"
#include "dpdk_app/monitoring/counter_files.hpp"
#include "dpdk_app/monitoring/telemetry.hpp"
#include "dpdk_app/roce/diagnosis.hpp"
#include "host_abi/mad.hpp"

namespace uroce {

class Server {
public:
    Server(Link& link, EventLoop& loop, std::string socket_path);
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;
    ~Server();

    // Ends every program's use of the link, and tells their peers.
    void shut_down();

private:
    struct Connection {
        Connection(Server& owner, Caller peer);

        // The requests that need no open device.
        abi::LinkInfo answer(const abi::DescribeLink& request, Exchange& exchange);
        abi::Way answer(const abi::FindWay& request, Exchange& exchange);
        abi::Nothing answer(const abi::ReportLink& request, Exchange& exchange);
        abi::QpCount answer(const abi::ListQps& request, Exchange& exchange);
        abi::Nothing answer(const abi::HoldLink& request, Exchange& exchange);
        abi::Nothing answer(const abi::StopLink& request, Exchange& exchange);
        abi::Nothing answer(const abi::OpenConnection& request, Exchange& exchange);
        abi::LinkInfo answer(const abi::OpenDevice& request, Exchange& exchange);
        abi::Nothing answer(const abi::OpenCm& request, Exchange& exchange);
        abi::Nothing answer(const abi::OpenMad& request, Exchange& exchange);

        bool serve_diagnosis(Exchange& exchange);
        void watch_process(Exchange& exchange);
        // A guest is told nothing of other users' programs.
        std::vector<Client*> visible_clients() const;

        Server& server;
        std::list<Connection>::iterator place;
        const Caller caller;
        const Charge for_socket;
        std::optional<Diagnosis> diagnosis;
        std::optional<Watch> socket;
        // A forked child keeps the socket open, so the process is watched as well.
        std::optional<Watch> process;
        std::optional<Watch> lifeline;  // ends when the process executes another program
        std::unique_ptr<Client> client;
        std::optional<CmService::Session> cm;
    };

    struct Holder {
        Charge charge;
        std::optional<Watch> process;
    };

    void accept();
    void admit(UniqueFd socket, const Caller& caller);
    void serve(Connection& connection);
    void close(Connection& connection);
    void hold_for(UniqueFd pidfd, Charge charge);
    void leave_unless_inherited();
    void handle_users_changed();
    std::vector<Client*> clients() const;

    Link& link_;
    Accounts accounts_;
    Nic nic_;
    Reporter reporter_;
    SysfsTree sysfs_;
    CounterFiles counter_files_;
    Telemetry telemetry_;
    std::string socket_path_;
    Watch listener_;
    UniqueFd beacon_;
    Alarm resume_listening_;
    Alarm leave_;
    std::list<Connection> connections_;
    std::list<Holder> holders_;
};

}  // namespace uroce
