// The XDP program that hands the link's RoCE frames to its socket, and all else to the kernel.
#pragma once

#include <set>
#include <span>

#include "common/os/unique_fd.hpp"
#include "ports/device.hpp"

namespace uroce {

class XdpProgram {
public:
    // A descriptor holds it to the interface, so it leaves with this process, however that ends.
    explicit XdpProgram(unsigned interface);

    void deliver_to(int socket);
    // It takes unicast frames only for these, so what the host forwards is left alone.
    void set_addresses(std::span<const LinkAddress> addresses);

private:
    UniqueFd sockets_;
    UniqueFd addresses_;
    UniqueFd attachment_;
    std::set<Gid> listed_;
};

}  // namespace uroce
