// Starting uroced.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace uroce::cli {

// In the user's words: uroced checks them.
struct LinkSettings {
    std::string name;
    std::optional<std::string> cable;
    std::optional<std::string> netdev;
    std::optional<std::string> pci;
    std::optional<std::string> vdev;
    std::optional<std::string> driver;
    std::optional<std::string> devargs;
    std::optional<std::string> rx_ring;
    std::optional<std::string> tx_ring;
    std::optional<std::string> vlan;
    std::vector<std::string> gateways;
    std::vector<std::string> addresses;
    std::optional<std::string> mtu;
    std::optional<std::string> cores;
    bool lid = false;
    bool leave_when_unused = false;
};

// Returns true once the link's device can be opened, and false if its name is in use. The link is
// no child of the caller's, and shares no descriptor, terminal or signal with it.
bool start_link(const LinkSettings& settings);

[[noreturn]] void become_link(const LinkSettings& settings);

}  // namespace uroce::cli
