// uroced's command line, checked.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "host_abi/control.hpp"

namespace uroce {

enum class PortKind { loopback, cable, vdev };

struct Options {
    std::string name;
    PortKind port = PortKind::loopback;
    std::string port_argument;
    std::vector<abi::LinkAddress> addresses;  // the GID table
    std::uint32_t mtu = 0;
    std::vector<unsigned> cores;  // one for each dataplane thread; none: one that is not pinned
    bool lid = false;
    bool leave_when_unused = false;
};

// The command line as typed.
struct Arguments {
    std::string name;
    std::optional<std::string> cable;
    std::optional<std::string> vdev;
    std::vector<std::string> addresses;
    std::optional<std::string> mtu;
    std::optional<std::string> cores;
    bool lid = false;
    bool leave_when_unused = false;
    int ready_fd = -1;
    bool help = false;
    bool version = false;
};

extern const char* const usage;

// Both throw an Error that says what is wrong.
Arguments read_arguments(int argc, char** argv);
Options check_arguments(const Arguments& arguments);

}  // namespace uroce
