// uroced's command line, as typed.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace uroce {

struct Arguments {
    std::string name;
    std::optional<std::string> cable;
    std::optional<std::string> netdev;
    std::optional<std::string> pci;
    std::optional<std::string> vdev;
    std::optional<std::string> driver;
    std::optional<std::string> devargs;
    std::optional<std::string> rx_ring;
    std::optional<std::string> tx_ring;
    std::vector<std::string> addresses;
    std::vector<std::string> gateways;
    std::optional<std::string> vlan;
    std::optional<std::string> mtu;
    std::optional<std::string> cores;
    std::optional<std::string> speed;
    std::optional<std::string> pfc;
    std::optional<std::string> trust;
    std::vector<std::string> dscp_priorities;
    std::optional<std::string> tos;
    std::optional<std::string> dcqcn;
    std::vector<std::string> dcqcn_parameters;
    std::optional<std::string> cnp_dscp;
    std::optional<std::string> group;
    bool lid = false;
    bool leave_when_unused = false;
    int ready_fd = -1;
    bool check = false;  // the arguments, and start nothing
    bool help = false;
    bool version = false;
};

extern const char* const usage;

// Throws an Error for a word that is not one of the flags.
Arguments read_arguments(int argc, char** argv);

// For those who check them.
[[noreturn]] void refuse(const std::string& explanation);
std::optional<unsigned> whole_number(std::string_view text);

}  // namespace uroce
