// Loads filters/xdp_filter.bpf.c onto an interface, and keeps its maps up to date.
#pragma once

#include <set>
#include <span>

#include "common/os/unique_fd.hpp"
#include "ports/device.hpp"

struct bpf_object;

namespace uroce {

class XdpProgram {
public:
    // A descriptor holds the program to the interface, so it leaves however this process ends.
    explicit XdpProgram(unsigned interface);

    void deliver(unsigned queue, int socket);
    // The program takes unicast frames only for these, and so leaves alone what the host forwards.
    void set_addresses(std::span<const LinkAddress> addresses);

private:
    std::unique_ptr<bpf_object, void (*)(bpf_object*)> object_;
    int sockets_ = -1, addresses_ = -1;  // the descriptors of its maps
    UniqueFd attachment_;
    std::set<Gid> listed_;
};

}  // namespace uroce
