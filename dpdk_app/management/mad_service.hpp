// Runs programs' management agents on the control thread, between their umad nodes and QP 1.
#pragma once

#include <list>

#include "dpdk_app/clients/quota.hpp"
#include "dpdk_app/management/mad_socket.hpp"
#include "dpdk_app/management/management_qp.hpp"
#include "roce_engine/management/agents.hpp"

namespace uroce {

class MadService {
public:
    MadService(ManagementQp& qp, const abi::LinkInfo& link, EventLoop& loop,
               std::function<void()> on_close);
    MadService(const MadService&) = delete;
    MadService& operator=(const MadService&) = delete;
    ~MadService();

    // Returns the program's end. As with the kernel's node, all goes when its last copy is closed.
    UniqueFd open_node(const Caller& caller);
    void close_nodes() { nodes_.clear(); }
    bool has_open_nodes() const { return !nodes_.empty(); }

    void set_link(const abi::LinkInfo& link) { agents_.set_link(link); }
    const mad::Agents& agents() const { return agents_; }

private:
    class OpenNode final : private mad::Node {
    public:
        OpenNode(MadService& service, const Caller& caller, UniqueFd socket);
        OpenNode(const OpenNode&) = delete;
        OpenNode& operator=(const OpenNode&) = delete;
        ~OpenNode() { service_.agents_.close(*this); }

        // False if the program has gone.
        bool serve();

        std::list<OpenNode>::iterator place;

    private:
        bool deliver(std::span<const std::byte> record) override { return socket_.send(record); }
        void explain(const char* refusal) override;

        void answer(SocketMessage& command);
        abi::MadAgent obey(const abi::MadCommand& command);

        MadService& service_;
        const pid_t pid_;
        const Charge for_socket_;
        const Charge for_records_;
        MadSocket socket_;
        bool has_pkey_index_ = false;
        unsigned refusals_logged_ = 0;
    };

    void serve(OpenNode& node);
    // Follows everything that the agents are given to do.
    void flush();

    ManagementQp& qp_;
    EventLoop& loop_;
    std::function<void()> on_close_;
    mad::Agents agents_;
    Alarm timeout_;
    std::list<OpenNode> nodes_;
};

}  // namespace uroce
