// A server that has dropped root, or changed its root folder, can no longer reach a link's socket.
// Any connection that it has to that link is then an entrance, through which it gets another.
#pragma once

#include <optional>
#include <vector>

#include "common/os/unique_fd.hpp"
#include "host_abi/control.hpp"
#include "verbs_provider/descriptor_identity.hpp"
#include "verbs_provider/link/device.hpp"

namespace uroce::provider {

class ControlChannel;

enum class Purpose : std::uint8_t { verbs, connection_manager };

// Offers a connection as an entrance, for as long as it lives.
struct Entrance {
    Entrance(const Device& link, ControlChannel& connection, Purpose use);
    Entrance(const Entrance&) = delete;
    ~Entrance();

    const Device& device;
    ControlChannel& control;
    const Purpose purpose;
    const DescriptorIdentity socket;
    const pid_t opener = ::getpid();
};

// Tries the link's socket and then each entrance. On failure it is empty, and errno is set.
UniqueFd connect_to(const Device& device);

// The links to which this process has an entrance, in the order in which they were first listed.
std::vector<const Device*> entered_links();

bool is_open_for_verbs(const Device& device);

// Returns nothing if no entrance leads to the link any more.
std::optional<abi::LinkInfo> describe_through_entrance(const Device& device);

}  // namespace uroce::provider
