// QP 1 as the control thread sees it. The connection manager and programs' agents share it.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "roce_engine/management/datagram.hpp"

namespace uroce {

class RoceLink;

class ManagementQp {
public:
    using Receiver = std::function<void(std::span<const ManagementDatagram>)>;

    explicit ManagementQp(RoceLink& link);
    ManagementQp(const ManagementQp&) = delete;
    ManagementQp& operator=(const ManagementQp&) = delete;
    ~ManagementQp();

    // Empties `outbox`.
    void send(std::vector<ManagementDatagram>& outbox);

    // Each datagram goes to one of these, by its class.
    Receiver connection_manager;
    Receiver agents;

private:
    void dispatch(std::span<const ManagementDatagram> arrived) const;

    RoceLink& link_;
};

}  // namespace uroce
